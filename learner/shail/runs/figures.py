"""The rows of results that the terminal and the report both show."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

from shail.common.formatting import UNKNOWN, counted, estimate, number, share, typeset
from shail.runs.results import Match, Result, Risk, Worst, caveats_of
from shail_protocol.environment import Feature
from shail_protocol.episodes import Floats

type Rows = dict[str, list[str]]
"""For each label, a figure for each player."""

_MOST_ATTRIBUTES = 6
_MEASURES: dict[str, Callable[[float | None], str]] = {
    "accuracy": share,
    "mean_error": number,
    "explained_variance": share,
}


MOST_DETAILS = 12
"""Rows for single actions or parts. With more, they are left to the report."""


def result_rows(results: Mapping[str, Result]) -> Rows:
    """The table of a terminal or a notebook, with a column for each player."""
    columns, details = results.values(), detail_rows(results.values())
    rows = {
        "score": [estimate(r.score, r.score_ci) for r in columns],
        "shaping value": [estimate(r.shaping_value, r.shaping_ci) for r in columns],
        "episode length": [
            "never ends" if r.endless else number(r.episode_length) for r in columns
        ],
    }
    rows |= difference_rows(columns) | agreement_rows(columns)
    return rows | (details if len(details) <= MOST_DETAILS else {}) | safety_rows(columns)


def result_notes(results: Mapping[str, Result]) -> Iterator[str]:
    """What goes under that table."""
    if episodes := max(result.episodes for result in results.values()):
        same = "the same " * (len(results) > 1)
        yield f"Measured on {same}{counted(episodes, 'episode')}; ± is a 95% confidence interval."
        if notes := list(safety_notes(results.values())):
            yield " ".join(notes)
    else:
        yield "Measured on 0 episodes."
    yield from caveats_of(results)


def agreement_rows(results: Collection[Result]) -> Rows:
    """Of the whole action."""
    return _known(
        {
            f"{pairs} {_worded(measure)}": [shown(getattr(r, f"{key}_{measure}")) for r in results]
            for measure, shown in _MEASURES.items()
            for key, pairs in (("train", "training"), ("test", "test"))
        }
    )


def detail_rows(results: Collection[Result]) -> Rows:
    """Of each choice of a lone part, or else of each part."""
    rows = {
        f"recall of {choice}": [share(r.recall.get(choice)) for r in results]
        for choice in dict.fromkeys(choice for result in results for choice in result.recall)
    }
    for part in dict.fromkeys(part for result in results for part in result.parts):
        matches = [result.parts.get(part, Match()) for result in results]
        for measure, shown in _MEASURES.items():
            rows[f"{_worded(measure)} of {part}"] = [shown(getattr(m, measure)) for m in matches]
    return _known(rows)


def difference_rows(results: Collection[Result]) -> Rows:
    def lead(result: Result, name: str) -> str:
        if not (found := result.differences.get(name)):
            return UNKNOWN
        return "+" * ((found.value or 0) > 0) + estimate(found.value, found.ci)

    labels = {"score": "score less the first's", "shaping": "shaping less the first's"}
    return _known({label: [lead(r, name) for r in results] for name, label in labels.items()})


def safety_rows(results: Collection[Result]) -> Rows:
    """The worst episode by each reward, and how often each penalised signal occurs."""
    labels = {"score": "worst score", "shaping": "worst shaping value"}
    rows = {label: [_worst(r.worst.get(name)) for r in results] for name, label in labels.items()}
    for signal in dict.fromkeys(signal for result in results for signal in result.risks):
        risks = [result.risks.get(signal) for result in results]
        rows[f"episodes with {signal}"] = list(map(_frequency, risks))
        rows[f"most {signal}"] = [_worst(risk.worst if risk else None) for risk in risks]
    return _known(rows)


def safety_notes(results: Collection[Result]) -> Iterator[str]:
    """How to read those rows."""
    if any(result.worst for result in results):
        yield "(#N) is the number of the episode, for shail view --episode N."
    if any(not risk.share for result in results for risk in result.risks.values()):
        yield "≤ bounds the true share of what never occurred, with 95% confidence."


def in_words(attributes: Sequence[Feature], values: Floats) -> str:
    """A candidate, by its first few attributes."""
    words = []
    for attribute, value in zip(attributes[:_MOST_ATTRIBUTES], values.tolist(), strict=False):
        names = {code: name for name, code in attribute.codes.items()}
        words.append(f"{attribute.name} {names.get(value) or typeset(number(value))}")
    return ", ".join(words) + ", …" * (len(attributes) > _MOST_ATTRIBUTES)


def _worst(worst: Worst | None) -> str:
    return f"{number(worst.value)} (#{worst.episode})" if worst else UNKNOWN


def _frequency(risk: Risk | None) -> str:
    if not risk:
        return UNKNOWN
    return _chance(risk.share) if risk.share else f"none (≤ {_chance(risk.upper_bound)})"


def _chance(chance: float) -> str:
    """However small, it never shows as 0."""
    return share(chance) if chance >= 0.01 else f"{100 * chance:.2g}%"


def _worded(measure: str) -> str:
    return measure.replace("_", " ")


def _known(rows: Rows) -> Rows:
    return {label: cells for label, cells in rows.items() if set(cells) != {UNKNOWN}}
