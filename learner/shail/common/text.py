"""Text from files and simulators, made safe to show."""


def printable(text: str, keep: str = "") -> str:
    """Control characters, which a terminal would obey, become ? unless they are in `keep`."""
    return "".join(c if c.isprintable() or c in keep else "?" for c in text)
