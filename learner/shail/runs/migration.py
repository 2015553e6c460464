"""Settings of format version 1, in which `action` was `first_action` plus the action's index."""

import ast

import numpy as np
from msgspec.structs import replace

from shail.settings import Settings
from shail_protocol.actions import ActionPart


def migrated_settings(settings: Settings) -> Settings:
    """With expressions that give what they gave, now that `action` is the action's own number."""
    (part,) = settings.environment.action_space.parts
    if np.array_equal(part.values, part.first + np.arange(len(part.choices))):
        return settings
    rewriting = _Rewriting(_former_action(part))
    shaping, score = (text and rewriting(text) for text in (settings.shaping, settings.score))
    return replace(settings, shaping=shaping, score=score)


def _former_action(part: ActionPart) -> str:
    values = part.values.tolist()
    steps = set(np.diff(values).tolist())
    if len(steps) == 1:
        return f"(action - {values[0]}) / {steps.pop()} + {part.first}"
    return " + ".join(f"{n} * (action == {value})" for n, value in enumerate(values, part.first))


class _Rewriting(ast.NodeTransformer):
    def __init__(self, former_action: str) -> None:
        self._former_action = former_action

    def __call__(self, text: str) -> str:
        if "action" not in text:
            return text
        try:
            return ast.unparse(self.visit(ast.parse(text, mode="eval")))
        except SyntaxError, RecursionError, MemoryError, ValueError:
            return text  # It is refused by name where it is used.

    def visit_Name(self, node: ast.Name) -> ast.AST:
        return ast.parse(self._former_action, mode="eval").body if node.id == "action" else node

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        match node.comparators:
            case [ast.Constant(str())]:  # A name means the same action as ever.
                return node
        return self.generic_visit(node)
