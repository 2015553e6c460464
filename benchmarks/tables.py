"""Markdown tables, printed a row at a time, to paste into the docs."""


def print_header(*titles: object) -> None:
    print()
    print_row(*titles)
    print("|---" * len(titles) + "|")


def print_row(*cells: object) -> None:
    print("|", " | ".join("" if cell is None else str(cell) for cell in cells), "|", flush=True)
