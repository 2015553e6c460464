"""Numbers as the terminal, the report and the viewer show them. What is not known is a dash."""

UNKNOWN = "-"


def number(value: float | None) -> str:
    """To three or four digits, or whole from a thousand to a billion."""
    if value is None:
        return UNKNOWN
    size = abs(value)
    digits = ",.0f" if 999.95 <= size < 1e9 else ".1f" if 10 <= size < 1000 else ".3g"
    return f"{value + 0.0:{digits}}".removesuffix(".0")  # −0 + 0 is 0.


def estimate(value: float | None, interval: float | None) -> str:
    if value is None or not interval:
        return number(value)
    return f"{number(value)} ± {number(float(f'{interval:.2g}'))}"


def share(value: float | None) -> str:
    """Only all is 100%."""
    if value is None:
        return UNKNOWN
    return f"{value if value >= 1 else min(value, 0.999):.1%}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def typeset(figure: str) -> str:
    """With a real minus sign or dash, for a page or a picture."""
    return "—" if figure == UNKNOWN else figure.replace("-", "−")
