"""The rows on agreement with the teacher, which the terminal and the report both show."""

from collections.abc import Callable, Collection

from shail.common.formatting import UNKNOWN, number, share
from shail.runs.results import Match, Result

type Rows = dict[str, list[str]]
"""For each label, a figure for each player."""

_MEASURES: dict[str, Callable[[float | None], str]] = {
    "accuracy": share,
    "mean_error": number,
    "explained_variance": share,
}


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


def _worded(measure: str) -> str:
    return measure.replace("_", " ")


def _known(rows: Rows) -> Rows:
    return {label: cells for label, cells in rows.items() if set(cells) != {UNKNOWN}}
