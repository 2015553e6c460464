"""What `--from` takes over from a run."""

from types import SimpleNamespace

import pytest

from shail import ShailError
from shail_cli.inheriting import inherited_choices, inherited_environment
from shail_protocol.environment import Environment, Feature

WORLD = Environment(
    "python:f", features=(Feature("x"),), actions=("a", "b"), horizon=1, max_batch=1
)
RUN = SimpleNamespace(environment=WORLD, shaping="x", score="x", expert=None, never=("x > action",))


@pytest.mark.parametrize("given", [None, ["x > action"], ["x < action"]])
def test_a_new_rule_never_lifts_an_old_one(given):
    rules = inherited_choices(RUN, {"shaping": None, "never": given})["never"]
    assert sorted(rules) == sorted({"x > action", *(given or ())})


def test_an_environment_that_was_an_object_cannot_be_inherited():
    with pytest.raises(ShailError, match="a run keeps no code"):
        inherited_environment(RUN, None)
