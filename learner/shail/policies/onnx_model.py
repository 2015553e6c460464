"""A policy as an ONNX model: its inputs, its model and its choice of action, in that order.

A graph cannot raise an error, so a bad state becomes NaN and flows through to the action.
"""

from functools import reduce
from typing import TYPE_CHECKING, Any

import numpy as np

from shail.common.storage import to_json
from shail.policies.encoding import Encoding
from shail.policies.feature_maps import Crossed, FeatureMap, Linear, Poly2
from shail.policies.models import LinearModel, Model
from shail.policies.onnx_graph import Graph
from shail.policies.onnx_rules import GraphRules
from shail.policies.policy import Policy
from shail.policies.tree import TreeModel
from shail_protocol.actions import ActionSpace
from shail_protocol.episodes import Floats, Integers

if TYPE_CHECKING:
    from onnx import ModelProto


def onnx_model(policy: Policy, legal: bool, outer: str, inner: str) -> ModelProto:
    """`docs/deploying.md` lists its inputs and outputs."""
    graph = Graph(outer, inner)
    if policy.candidates:
        _add_scorer(graph, policy)
    else:
        _add_parts(graph, policy, legal)
    return graph.model({name: to_json(fact).decode() for name, fact in _facts(policy).items()})


def _add_parts(graph: Graph, policy: Policy, legal: bool) -> None:
    space, laid_out, outer = policy.action_space, policy.output_space, graph.outer
    features = graph.cast(graph.input("features", (len(policy.features),), outer))
    allowed = graph.input("legal", (space.logits,), "bool") if legal else None
    inputs, rules = _expand(graph, features, policy.encoding), GraphRules(graph, policy, features)
    if policy.history > 1:
        inputs = _with_history(graph, inputs, policy)
    outputs, never = _outputs(graph, inputs, policy.model), graph.constant(-np.inf)

    logits = {}
    for at, span in space.choices.items():
        own = graph.columns(outputs, places := range(span.start, span.stop))
        if allowed:
            own = graph("Where", graph.columns(allowed, places), own, never)
        if rules.names(at):
            forbidden = rules.forbids(at, graph.constant(space.parts[at].values))
            own = graph("Where", forbidden, never, own)
        logits[at] = own
    numbers = _numbers(graph, outputs, policy) if len(space.numbers) else ""
    _add_action(graph, space, logits, numbers, rules)
    if logits:
        chances = graph("Concat", *(graph("Softmax", x, axis=1) for x in logits.values()), axis=1)
        graph.output("probabilities", chances, (space.logits,), outer)
    # Noise added outside the model could break a rule, or blur a gate's usual value.
    if numbers and policy.sample and laid_out is space and not any(map(rules.names, space.numbers)):
        graph.output("means", numbers, space.numbers.shape, outer)


def _add_scorer(graph: Graph, policy: Policy) -> None:
    """The model scores a row for each candidate, padding included."""
    count, size = len(policy.candidates), len(policy.encoding.sources)
    features = ""
    if policy.features:
        features = graph.cast(graph.input("features", (len(policy.features),), graph.outer))
    candidates = graph.cast(graph.input("candidates", ("k", count), graph.outer))
    allowed = graph.input("legal", ("k",), "bool")
    rows = _expand(graph, graph.reshaped(candidates, (count,)), policy.attribute_encoding)
    shape = graph("Shape", allowed)
    if features:
        states = graph.reshaped(_expand(graph, features, policy.encoding), (1, size))
        states = graph("Expand", states, graph("Concat", shape, graph.integers([size]), axis=0))
        rows = graph("Concat", rows, graph.reshaped(states, (size,)), axis=1)
    if policy.never:
        forbidden = GraphRules(graph, policy, features, candidates).forbids(0)
        allowed = graph("And", allowed, graph("Not", forbidden))
    scores = graph("Reshape", _outputs(graph, rows, policy.model), shape)
    scores = graph("Where", allowed, scores, graph.constant(-np.inf))
    best = graph(
        "Where", _has_choice(graph, scores), graph("ArgMax", scores, axis=1), graph.integers(-1)
    )
    graph.output("action", graph.reshaped(best, ()), (), "int64")
    graph.output("probabilities", graph("Softmax", scores, axis=1), ("k",), graph.outer)


def _facts(policy: Policy) -> dict[str, Any]:
    """Version 1 promises that the action is `first_action` plus an index."""
    names = ["features", "sample", "repeat"]
    is_plain = policy.action_space.is_single_choice and policy.history == 1
    names += ["never"] * bool(policy.never)
    if policy.candidates:
        version, names = 2, [*names, "candidates"]
    elif is_plain and all(policy.classes_ == policy.first_action + np.arange(len(policy.actions))):
        version, names = 1, [*names, "actions", "first_action"]
    else:
        version, names = 2, [*names, "action_space", "history", "spreads"]
    return {"format_version": version} | {name: getattr(policy, name) for name in names}


def _expand(graph: Graph, features: str, encoding: Encoding) -> str:
    """`Encoding.expand`."""
    return _flagged(graph, features, encoding.sources, encoding.codes)


def _one_hot(graph: Graph, values: str, space: ActionSpace) -> str:
    """`ActionSpace.one_hot`, from values."""
    choices = [(at, value) for at in space.choices for value in space.parts[at].values]
    sources, codes = zip(*choices, *((at, np.nan) for at in space.numbers), strict=True)
    return _flagged(graph, values, np.array(sources), np.array(codes))


def _flagged(graph: Graph, values: str, sources: Integers, codes: Floats) -> str:
    """A column for each source: a flag for its code or, where that is NaN, the value as it is.

    A row is all NaN if one of its values matches none of its codes.
    """
    is_flag = ~np.isnan(codes)
    if not is_flag.any():
        return values
    picked = graph.columns(values, sources)
    flags = graph.cast(graph("Equal", picked, graph.constant(codes.astype(graph.outer))))
    expanded = graph("Where", graph.constant(is_flag, "bool"), flags, picked)
    known = graph("Equal", graph.row_sums(flags), graph.constant(len(set(sources[is_flag]))))
    return graph("Where", known, expanded, graph.constant(np.nan))


def _with_history(graph: Graph, states: str, policy: Policy) -> str:
    """`History`, from a row of features and action for each earlier decision, the newest first."""
    space, count, size = policy.action_space, len(policy.features), len(policy.encoding.sources)
    back, width = policy.history - 1, count + len(space.parts)
    rows = graph.reshaped(graph.cast(graph.input("history", (back, width), graph.outer)), (width,))
    earlier = _expand(graph, graph.columns(rows, range(count)), policy.encoding)
    actions = _one_hot(graph, graph.columns(rows, range(count, width)), space)

    both = graph.reshaped(states, (1, size)), graph.reshaped(earlier, (back, size))
    later = graph.reshaped(graph.columns(graph("Concat", *both, axis=1), range(back)), (size,))
    steps = graph("Concat", graph("Sub", later, earlier), actions, axis=1)
    first = graph.columns(rows, [0])
    steps = graph("Where", graph("Equal", first, first), steps, graph.constant(0))  # NaN ≠ NaN.
    return graph("Concat", states, graph.reshaped(steps, (back * (size + space.width),)), axis=1)


def _outputs(graph: Graph, inputs: str, model: Model) -> str:
    if isinstance(model, TreeModel):
        return _leaf_outputs(graph, inputs, model)
    if isinstance(model, LinearModel):
        mapped = _map_features(graph, inputs, model.feature_map)
        return graph("MatMul", mapped, graph.constant(model.weights.T))
    hidden = inputs
    for depth, (weights, biases) in enumerate(model.layers):
        active = graph("Relu", hidden) if depth else hidden
        hidden = graph("MatMul", active, graph.constant(weights))
        hidden = graph("Add", hidden, graph.constant(biases))
    linear = graph("MatMul", graph.with_constant(inputs), graph.constant(model.weights.T))
    return graph("Add", linear, hidden) if model.layers else linear


def _leaf_outputs(graph: Graph, inputs: str, tree: TreeModel) -> str:
    """A comparison would swallow a NaN, so each row gets 0 times its inputs added."""
    columns, thresholds, turns, highs, outputs = tree.matrices
    found = graph.constant(outputs)
    if len(columns):
        rounded = graph.constant(thresholds.astype(graph.outer))  # As a feature of 19.1 was.
        is_high = graph("Greater", graph.columns(inputs, columns), rounded)
        taken = graph("MatMul", graph.cast(is_high), graph.constant(turns))
        leaves = graph("ArgMax", graph("Sub", taken, graph.constant(highs)), axis=1, keepdims=0)
        found = graph("Gather", found, leaves)
    return graph("Add", found, graph.row_sums(graph("Mul", inputs, graph.constant(0))))


def _map_features(graph: Graph, features: str, feature_map: FeatureMap) -> str:
    if isinstance(feature_map, Linear):
        return graph.with_constant(features)
    centred = graph("Sub", features, graph.constant(feature_map.mean))
    z = graph("Div", centred, graph.constant(feature_map.scale))
    if isinstance(feature_map, Crossed):
        count, size = feature_map.attributes, len(feature_map.mean)
        of_state, own = np.meshgrid([size, *range(count, size)], range(count), indexing="ij")
        terms = graph.with_constant(z)
        factors = (graph.columns(terms, places.ravel()) for places in (of_state, own))
        return graph.with_constant(graph("Mul", *factors))
    if isinstance(feature_map, Poly2):
        terms = graph.with_constant(z)
        return graph("Mul", *(graph.columns(terms, places) for places in feature_map.factors))
    slopes, offsets = map(graph.constant, feature_map.exponent)
    length = graph("Mul", graph.row_sums(graph("Mul", z, z)), graph.constant(feature_map.gamma))
    exponents = graph("Sub", graph("Sub", graph("MatMul", z, slopes), length), offsets)
    return graph.with_constant(graph("Concat", z, graph("Exp", exponents), axis=1))


def _numbers(graph: Graph, outputs: str, policy: Policy) -> str:
    """With a gate's usual value wherever the gate chooses it."""
    space, parts = policy.output_space, len(policy.action_space.parts)
    numbers = graph.columns(outputs, range(space.logits, space.width))
    for at, gate in enumerate(policy.gates, parts):
        first = space.choices[at].start
        usual, other = graph.columns(outputs, [first]), graph.columns(outputs, [first + 1])
        is_own = graph.constant(space.numbers == gate.part, "bool")
        is_usual = graph("And", graph("GreaterOrEqual", usual, other), is_own)
        numbers = graph("Where", is_usual, graph.constant(gate.value), numbers)
    return numbers


def _has_choice(graph: Graph, logits: str) -> str:
    """A bad state has NaN among its logits, or only −∞. Either way this sum is NaN."""
    shifted = graph("Sub", logits, graph("ReduceMax", logits, axes=[1]))
    return graph("Greater", graph.row_sums(graph("Exp", shifted)), graph.constant(0.5))


def _add_action(
    graph: Graph, space: ActionSpace, logits: dict[int, str], numbers: str, rules: GraphRules
) -> None:
    """`choose`, giving values. A bad state gets NaN, or one below the least whole value."""
    is_whole = all(part.kind != "REAL" and part.values.dtype.kind == "i" for part in space.parts)
    dtype = "int64" if is_whole else graph.outer
    columns, checks = [], []
    for at, own in logits.items():
        values = graph.constant(space.parts[at].values, dtype)
        columns.append(graph("Gather", values, graph("ArgMax", own, axis=1)))
        checks.append(_has_choice(graph, own))
    if numbers:
        checks.append(graph("Less", graph.row_sums(graph("Abs", numbers)), graph.constant(np.inf)))
        numbers = _within_limits(graph, space, numbers, is_whole)
        for place, at in enumerate(space.numbers.tolist()):
            own = graph.columns(numbers, [place])
            if rules.names(at):
                own = graph.cast(graph.cast(rules.nearest(at, own), dtype))
                checks.append(graph("Not", rules.forbids(at, own)))
            columns.append(graph.cast(own, dtype))

    order = np.argsort([*logits, *space.numbers])
    action = graph.columns(graph("Concat", *columns, axis=1), order)
    sound = reduce(lambda one, other: graph("And", one, other), checks)
    lows = zip(space.parts, space.limits[0], strict=True)
    below = [int(part.values.min() if part.choices else low) - 1 for part, low in lows]
    action = graph("Where", sound, action, graph.constant(below if is_whole else np.nan, dtype))
    layout = space.native_layout
    shape = layout.shape if layout.kind == "ARRAY" else space.shape
    graph.output("action", graph.reshaped(action, shape), shape, dtype)


def _within_limits(graph: Graph, space: ActionSpace, numbers: str, is_whole: bool) -> str:
    """Limits are moved inwards to where no rounding on the way out can overstep them."""
    narrowest = graph.inner if is_whole else graph.outer
    held = np.array([space.parts[at].limits(narrowest) for at in space.numbers]).T
    low, high = space.limits[:, space.numbers]
    wholes = graph.constant(space.is_whole[space.numbers], "bool")
    rounded = graph("Where", wholes, graph("Round", numbers), numbers)
    raised = graph("Max", rounded, graph.constant(np.maximum(low, held[0])))
    return graph("Min", raised, graph.constant(np.minimum(high, held[1])))
