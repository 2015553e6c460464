"""Checks of what a simulator says. The client itself checks shapes, types and finite values."""

import time
from dataclasses import replace

import numpy as np

from shail.conformance.findings import Doubt, Skip
from shail.conformance.trial import Trial
from shail.rewards.reward import Reward
from shail.simulation.actors import SimulatedExpert
from shail.simulation.budget import Budget, BudgetSpent
from shail_protocol.episodes import TERMINATED, TRUNCATED
from shail_protocol.errors import ShailError, listing

_SECONDS_FOR_A_WHOLE_EPISODE = 3


def description(trial: Trial) -> str:
    environment = trial.environment
    for shaping in environment.shapings:
        try:
            Reward(shaping.expression, environment, "shaping")
        except ShailError as error:
            raise ShailError(f"The suggested shaping {shaping.name!r} is wrong. {error}") from None
    parts = len(environment.action_parts)
    actions = (
        f"{parts} action part{'s' * (parts > 1)}"
        if parts
        else f"{len(environment.actions)} actions"
    )
    if environment.candidates:
        actions = f"candidates with {len(environment.candidates)} attributes"
    return (
        f"{len(environment.features)} features, {actions}, "
        f"{len(environment.signals)} signals, batches of up to {environment.max_batch:,}"
    )


def replies(trial: Trial) -> str:
    steps, brief = trial.played.steps, trial.request(trial.series.take(1), horizon=2)
    trial.play(replace(brief, test=True))
    if extras := trial.environment.extras:
        trial.play(replace(brief, columns=extras))
    masks = ", legal actions" if trial.environment.legal else ""
    return f"shapes, types{masks} and finite values in {steps:,} steps"


def features(trial: Trial) -> str:
    environment, columns = trial.environment, trial.played.columns
    declared = list(zip(environment.features, columns["features"].T, strict=True))
    if environment.candidates:
        listed = columns["candidates"][columns["legal"]]
        declared += zip(environment.candidates, listed.T, strict=True)
    for feature, values in declared:
        codes = {"0": 0, "1": 1} if feature.kind == "BINARY" else feature.codes
        if codes and len(strays := np.setdiff1d(values, list(codes.values()))):
            allowed = (name if name == str(n) else f"{n} for {name}" for name, n in codes.items())
            raise ShailError(
                f"The {feature.kind} feature {feature.name} was {strays[0]:g}. "
                f"Send one of {listing(allowed)}, or describe it otherwise."
            )
    for feature, values in declared:
        nearest = np.clip(values.astype(np.float64), feature.low, feature.high)
        if len(strays := values[~np.isclose(values, nearest)]):
            raise Doubt(
                f"The feature {feature.name} was {strays[0]:g}, outside its bounds of "
                f"{feature.low} and {feature.high}. Widen them, or leave them out."
            )
    return "within their kinds, categories and bounds"


def signals(trial: Trial) -> str:
    played = trial.played
    if not trial.environment.signals:
        raise Skip("There are none.")
    for name in trial.environment.signal_names:
        at_start = played.columns[name][played.rows_before[played.first_steps]]
        if len(strays := at_start[at_start != 0]):
            raise ShailError(
                f"The signal {name} was {strays[0]:g} after a reset. Send 0 there: a signal tells "
                "of the step that led to a state. Make it a feature if it tells of the state "
                "itself."
            )
    return "0 after a reset"


def episode_ends(trial: Trial) -> str:
    played, episodes = trial.played, trial.episodes
    cut = min(int(played.lengths.min()) - 1, 2)
    if cut and (trial.play(replace(episodes, horizon=cut)).endings == TERMINATED).all():
        raise ShailError(
            f"Episodes that a horizon of {cut} cut short were TERMINATED. Report them as "
            "TRUNCATED, since a shaping reward may punish or reward the end of the task."
        )
    budget = Budget(deadline=time.monotonic() + _SECONDS_FOR_A_WHOLE_EPISODE)
    try:
        whole = trial.play(replace(episodes[:1], horizon=0, columns=()), tick=budget.spend)
        seen = f"a whole episode ended at step {whole.steps:,}"
    except BudgetSpent:
        seen = f"there was no time to follow one beyond step {budget.steps:,}"
    truncated = played.lengths[played.endings == TRUNCATED]
    if len(early := truncated[truncated < episodes.horizon]):
        raise Doubt(
            f"An episode was TRUNCATED at step {early[0]}, before its horizon of "
            f"{episodes.horizon}. Count the steps again, or report TERMINATED if the task ended."
        )
    return f"episodes keep the horizon asked for, and {seen}"


def experts(trial: Trial) -> str:
    environment = trial.environment
    if not environment.experts:
        raise Skip("There are none, so training needs --demos or --expert module:function.")
    for expert in environment.experts:
        columns = *environment.observed, "advice"
        asked = replace(trial.episodes, columns=columns, expert=expert.name)
        played = trial.play(asked)
        if environment.legal:
            rows = played.rows_before
            advice, space = played.columns["advice"][rows], environment.action_space
            if len(illegal := advice[~space.obeys(advice, played.columns["legal"][rows])]):
                raise ShailError(
                    f"The expert {expert.name} advised {illegal[0].tolist()} where "
                    "that was illegal. Advise only what the `legal` column allows."
                )
        trial.play(asked[:1], SimulatedExpert(expert.name))
    return f"sound advice from {listing(expert.name for expert in environment.experts)}"
