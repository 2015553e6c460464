"""The table that `make bench` prints: our figure, another, their ratio and its target."""

from typing import NamedTuple

TITLES = "Work", "shail", "Against", "Ratio", "Target", "Met"


class Figure(NamedTuple):
    value: float | None
    """None where it could not be measured. The note then says why."""
    unit: str = ""
    note: str = ""

    def __str__(self) -> str:
        if self.value is None:
            return self.note
        value, prefix = (self.value / 1e6, "M ") if self.value >= 1e6 else (self.value, "")
        number = f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
        return f"{number} {prefix}{self.unit}" + (f" ({self.note})" if self.note else "")


class Line(NamedTuple):
    """The ratio is ours over theirs. It should be at least `least`, or at most `most`.

    With neither, the line is there for comparison.
    """

    work: str
    ours: Figure
    theirs: Figure
    least: float | None = None
    most: float | None = None

    def cells(self) -> tuple[object, ...]:
        target = f"≥ {self.least:g}" if self.least else f"≤ {self.most:g}" if self.most else ""
        ratio, met = "", "unknown"
        if self.ours.value is not None and self.theirs.value is not None:
            found = self.ours.value / self.theirs.value
            ratio = f"{found:.2f}"
            met = "yes" if (self.least or 0) <= found <= (self.most or found) else "**no**"
        return self.work, self.ours, self.theirs, ratio, target, met if target else ""
