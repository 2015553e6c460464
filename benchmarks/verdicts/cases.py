"""Each training, with what is wrong with it. Only `TUNING` may guide the verdict's thresholds."""

from typing import NamedTuple

from verdicts.plants import Teacher, biased, contrary, good, timid


class Log(NamedTuple):
    """Episodes of a teacher: a file, or with an `operator` some rows of a shared one."""

    teacher: Teacher
    episodes: int
    operator: str = ""


class Case(NamedTuple):
    cause: str
    task: str
    """A built-in domain, or a plant and its kind."""
    flags: str = ""
    logs: tuple[Log, ...] = ()
    has_expert: bool = False


IL = "--method il"
AMPLE, FEW = (Log(good, 8),), (Log(good, 1),)


def on_plants(simple: str, hard: str) -> list[Case]:
    """The same faults on two plants, of which the second cannot be held without its speed."""
    crew = Log(good, 4, "Ann"), Log(contrary, 4, "Bob"), Log(good, 3, "Cy")
    return [
        Case("features", f"{hard} BlindReal", "", AMPLE),
        Case("features", f"{hard} BlindChoice", IL, (Log(good, 20),)),
        Case("floor", f"{simple} Real", "", (Log(biased, 8),), has_expert=True),
        Case("floor", f"{hard} Real", "", (Log(timid, 8),)),
        Case("unfamiliar_states", f"{simple} Real", IL, FEW),
        Case("unfamiliar_states", f"{hard} Choice", f"{IL} --pairs 20", has_expert=True),
        Case("shaping", f"{hard} Choice", "--pairs 8 --shaping obs0>5", has_expert=True),
        Case("shaping", f"{simple} Choice", "--pairs 20 --shaping=-abs(obs0)", has_expert=True),
        Case("teachers", f"{simple} Choice", "", (Log(good, 5), Log(contrary, 5))),
        Case("teachers", f"{hard} Real", IL, crew),
        Case("steps", f"{simple} Choice", "--pairs 8 --max-steps 400", has_expert=True),
        Case("steps", f"{hard} Choice", "--pairs 15 --max-steps 1000", has_expert=True),
        Case("good", f"{simple} Real", "", AMPLE),
        Case("good", f"{simple} Choice", IL, (Log(good, 4), Log(good, 4), Log(good, 2))),
        Case("good", f"{hard} Real", IL, (Log(good, 5, "Ann"), Log(good, 5, "Bob"))),
        Case("good", f"{hard} Choice", "--pairs 200", has_expert=True),
        Case("good", f"{hard} Real", "--max-steps 2000", AMPLE),
        Case("good", f"{simple} BlindChoice", "", AMPLE),
    ]


TUNING = [
    *on_plants("Boat", "Cart"),
    Case("unfamiliar_states", "cartpole", f"{IL} --pairs 10"),
    Case("shaping", "driving", "--shaping=-10*collision-3*in_right_lane"),
    Case("good", "driving"),
    Case("good", "cartpole", "--pairs 25"),
]
HELD_OUT = [
    *on_plants("Oven", "Rod"),
    Case("unfamiliar_states", "driving", f"{IL} --pairs 30"),
    Case("shaping", "cartpole", "--pairs 10 --shaping abs(x)"),
    Case("good", "driving", "--expert e2 --pairs 300"),
    Case("good", "cartpole", f"{IL} --pairs 2000"),
]
