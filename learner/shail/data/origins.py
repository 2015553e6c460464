"""Where each demonstrated pair came from, in two numbers a pair."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shail_protocol.episodes import Integers


@dataclass(frozen=True)
class Origins:
    """Pair i is at number `rows[i]` of `labels[sources[i]]`, a text such as "mine.csv, row"."""

    labels: Sequence[str]
    sources: Integers
    rows: Integers
    teachers: NDArray[Any] | None = None
    """Where a log says who acted: a text for each pair, such as "operator Ann", or else ""."""

    @classmethod
    def within(cls, label: str, rows: Integers, teachers: NDArray[Any] | None = None) -> Origins:
        return cls([label], np.zeros(len(rows), np.int64), rows, teachers)

    @classmethod
    def join(cls, parts: Sequence[Origins]) -> Origins:
        labels: list[str] = []
        sources = []
        for part in parts:
            sources.append(part.sources + len(labels))
            labels += part.labels
        rows, teachers = np.concatenate([part.rows for part in parts]), None
        if any(part.teachers is not None for part in parts):
            teachers = np.concatenate(
                [np.full(len(p.rows), "") if p.teachers is None else p.teachers for p in parts]
            )
        return cls(labels, np.concatenate(sources), rows, teachers)

    def by_file(self) -> Iterator[tuple[str, Integers]]:
        """Each file's name and its pairs. Pairs from no file go together."""
        names = [re.sub(r"(, \w+ [^,]*)?, \w+$|^pair$", "", label) for label in self.labels]
        files, numbers = np.unique(names, return_inverse=True)
        owners = numbers[self.sources]
        order = np.argsort(owners, kind="stable")
        for pairs in np.split(order, np.flatnonzero(np.diff(owners[order])) + 1):
            yield str(files[owners[pairs[0]]]) or "the demonstrations", pairs

    def __getitem__(self, pairs: Any) -> Origins:
        teachers = None if self.teachers is None else self.teachers[pairs]
        return Origins(self.labels, self.sources[pairs], self.rows[pairs], teachers)

    def __call__(self, pair: int) -> str:
        return f"{self.labels[self.sources[pair]]} {self.rows[pair]}"
