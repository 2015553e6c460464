"""Text from files and simulators, made safe to show."""


def printable(text: str, keep: str = "") -> str:
    """With ? for each control character but those to keep, since a terminal would obey them."""
    return "".join(c if c.isprintable() or c in keep else "?" for c in text)
