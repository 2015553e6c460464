"""The verdict on a training: whether the policy is good and, if not, the likeliest cause."""

from collections.abc import Iterator

from shail.common.formatting import number
from shail.fitting.baseline import Candidate
from shail.problem import Problem
from shail.rewards.reward import Reward
from shail.runs.diagnosis import coverage, floor, limits, shaping, teachers
from shail.runs.diagnosis.case import Case, Changes, Finding
from shail.runs.diagnosis.commands import advice_of
from shail.runs.diagnosis.features import Features
from shail.runs.diagnosis.standing import Standing
from shail.runs.record import RunRecord
from shail.runs.results import RUN, Verdict
from shail.simulation.budget import Budget
from shail_protocol.errors import ShailError

SHARE = 0.1
"""Of a training's steps, what its verdict may add."""
WORTH_IT, AMPLE = 0.02, 0.15
"""What a looser floor must gain, as a share of the way up from random play: for a policy that
falls short, and for one that matches its teacher."""


def diagnose(
    run: RunRecord,
    problem: Problem,
    trained: Candidate,
    score: Reward | None,
    code: Changes,
    deadline: float,
) -> Verdict:
    """`code` has the arguments of the training that were functions."""
    summary, settings = run.summary, run.settings
    steps = summary.simulator_steps or sum(
        r.simulator_steps for r in (summary.results[who] for who in run.names)
    )
    left = settings.step_limit - summary.simulator_steps
    problem.budget = Budget(min(int(SHARE * steps), left), deadline)
    try:
        case = Case(run, problem, score, bool(settings.expert or "expert" in code))
        standing = Standing(case)
        finding = next(filter(None, _findings(case, standing, trained)))
        opening = _opening(case, standing, finding)
    except ShailError as error:  # The policy is trained and measured, and must not be lost to this.
        finding, opening = Finding("unknown", f"The checks of the policy failed: {error}"), ""
    advice, command = advice_of(finding, settings, code)
    evidence = f"{opening} {finding.evidence}".strip()
    return Verdict(finding.cause, evidence, advice, command, problem.budget.steps)


def unfinished(run: RunRecord, code: Changes) -> Verdict:
    evidence = "Whether the policy is good is unknown, since "
    finding = Finding("unknown", evidence + "training was cut short.", "Go on with it:", {})
    if run.summary.results["policy"].endless:
        changes: Changes = {"horizon": 1000}
        finding = Finding("unknown", evidence + "an episode never ended.", "Limit them:", changes)
    return Verdict(finding.cause, finding.evidence, *advice_of(finding, run.settings, code))


def _findings(case: Case, standing: Standing, trained: Candidate) -> Iterator[Finding | None]:
    """The first one counts. A cause comes before those that it would bring about."""
    settings = case.run.settings
    is_shaped, has_floor = settings.is_shaped, settings.traits.keeps_floor
    yield teachers.disagreement(case, standing)
    if is_shaped:
        yield shaping.opposition(case, standing)
    if is_shaped and not (standing.is_good and standing.gap and standing.gap.measure == "score"):
        yield shaping.silence(case)
    if standing.is_good:
        if has_floor and _may_outdo_teacher(case, standing):
            yield floor.holding_back(case, trained, AMPLE * _span(case, standing))
        yield Finding("good", "", "Nothing needs to change.")

    features = Features(case)
    yield limits.too_few_leaves(case, standing)
    yield features.lacking()
    if is_shaped:
        yield shaping.indifference(case, standing)
        yield limits.cut_off_early(case)
    yield features.blind()
    if has_floor and case.result.episodes:
        least = WORTH_IT if standing.is_short else AMPLE
        yield floor.holding_back(case, trained, least * _span(case, standing))
    if standing.is_doubtful:
        yield coverage.unfamiliar_states(case)
        yield limits.cut_off(case)
    yield _unknown(case, standing)


def _may_outdo_teacher(case: Case, standing: Standing) -> bool:
    """More shaping value is known to be better only where no other score says otherwise."""
    is_the_aim = case.result.score is None or case.run.summary.shaping_is_score
    return is_the_aim and (standing.headroom or 0) > AMPLE


def _span(case: Case, standing: Standing) -> float:
    """Of the shaping values from random play or the policy, to the policy or the teacher."""
    values = (
        standing.bottom("shaping"),
        case.result.shaping_value,
        standing.teacher[1].shaping_value,
    )
    known = [value for value in values if value is not None]
    return max(known) - min(known)


def _opening(case: Case, standing: Standing, finding: Finding) -> str:
    if not case.result.episodes:
        return "Whether the policy is good is unknown, since no episodes were played to judge it."
    if not (gap := standing.gap):
        value = f"a shaping value of {number(case.result.shaping_value)}"
        if standing.is_good:
            return (
                f"The policy is good: it has {value}, near the most that was seen to be possible."
            )
        return f"The policy has {value}, and what the teacher would earn is unknown."
    if finding.cause == "good":
        return f"The policy is good: it {gap.figures}."
    return f"The policy {'falls short: it ' * standing.is_short}{gap.figures}."


def _unknown(case: Case, standing: Standing) -> Finding:
    if not case.result.episodes:
        return Finding("unknown", "", "Measure it:", command=("evaluate", RUN))
    if not standing.gap:
        evidence = "No check found a fault."
        return Finding("unknown", evidence, "Watch its worst episode:", command=_view(case))
    if not standing.is_short:
        episodes = str(10 * case.result.episodes)
        evidence = "Whether that is more than luck is unknown."
        command = "evaluate", RUN, "--episodes", episodes
        return Finding("unknown", evidence, "Measure it on more episodes:", command=command)
    evidence = "The cause is unknown: no check found one."
    if not case.run.settings.is_shaped:
        return Finding("unknown", evidence, "Let the shaping reward help:", {"method": None})
    return Finding("unknown", evidence, "Watch its worst episode:", command=_view(case))


def _view(case: Case) -> tuple[str, ...]:
    kept = case.run.replays.get("policy")
    return "view", RUN, *(("--episode", str(kept.numbers[0])) if kept else ())
