"""Numbers as the report writes them. What is not known is a dash."""

UNKNOWN = "—"


def number(value: float | None) -> str:
    if value is None:
        return UNKNOWN
    digits = ",.0f" if 1000 <= abs(value) < 1e9 else ".1f" if 10 <= abs(value) < 1000 else ".3g"
    return f"{value + 0.0:{digits}}".removesuffix(".0").replace("-", "−")


def estimate(value: float | None, interval: float | None) -> str:
    if value is None or not interval:
        return number(value)
    return f"{number(value)} ± {number(float(f'{interval:.2g}'))}"


def share(value: float | None) -> str:
    return UNKNOWN if value is None else f"{value:.1%}"
