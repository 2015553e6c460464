"""What `shail describe` shows of each kind of action and observation."""

import pytest

from serving import Watched, serving
from shail_cli.commands.describe import describe
from shail_protocol.actions import ActionLayout, ActionPart
from shail_protocol.environment import Feature

PARTS = (
    ActionPart("push", "REAL", low=-0.4000000059604645, high=2),
    ActionPart("trim", "REAL", high=0),
    ActionPart("load", "WHOLE", low=1),
    ActionPart("gear", choices=("low", "high"), first=1),
)
LAYOUT = ActionLayout(
    "DICT",
    items=(
        ActionLayout(key="stick", shape=(2,), dtype="float32"),
        ActionLayout("TUPLE", "rest", items=(ActionLayout(dtype="int64"),) * 2),
    ),
)
NO_CHOICE = {"actions": (), "keys": (), "idle_action": "", "rollout": False}


@pytest.mark.parametrize(
    ("changes", "lines"),
    [
        ({}, ["2 actions: left (0), right (1)", "at most 500 steps"]),
        ({"actions": ("5", "0.5"), "idle_action": ""}, ["2 actions: 5, 0.5"]),
        ({"open_ended": True}, ["no time limit", "--horizon"]),
        ({"left_out": ("mission",)}, ["no numbers: mission"]),
        ({"features": (Feature("speed", alias="obs0"),), "rollout": False}, ["speed (obs0)"]),
        (
            {"action_parts": PARTS, "action_layout": LAYOUT, **NO_CHOICE},
            [
                "4 parts. A policy returns it as {stick: float32[2], rest: (int64, int64)}",
                "push a real number from -0.4 to 2",
                "trim a real number up to 0",
                "load a whole number from 1 up",
                "gear low (1), high (2)",
            ],
        ),
    ],
)
def test_a_description_says_what_a_file_may_hold(changes, lines, capsys):
    with serving(Watched(**changes)) as (_, address):
        describe("cartpole", simulator=address)
    shown = " ".join(capsys.readouterr().out.split())
    assert [line for line in lines if line not in shown] == []
