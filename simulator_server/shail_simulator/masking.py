"""Keeping an operator's option values out of errors and logs, where other code may quote them."""

import re
from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import quote

from shail_simulator.options import parse

_SHORTEST = 4
"""A shorter value is no secret, and masking it would garble ordinary text."""


class Mask:
    """Puts *** for each value: as typed, as Python or a URL spells it, or as part of its JSON."""

    def __init__(self, values: Iterable[str] = ()) -> None:
        texts = {text for value in values for text in _texts(value)}
        self.hides_text = any(isinstance(parse(text), str) for text in texts)
        """Whether a value is more than numbers. Code may cut or recode text past recognition."""
        spellings = {form for text in texts for form in (text, repr(text)[1:-1], quote(text, ""))}
        longest_first = sorted(spellings, key=len, reverse=True)
        self._pattern = re.compile("|".join(map(re.escape, longest_first)) or "(?!)")

    def __call__(self, text: str) -> str:
        return self._pattern.sub("***", text)


def _texts(value: str) -> Iterator[str]:
    if not isinstance(parsed := parse(value), bool | None):
        yield from (text for text in (value, *_leaves(parsed)) if len(text) >= _SHORTEST)


def _leaves(parsed: Any) -> Iterator[str]:
    if isinstance(parsed, dict | list):
        for item in parsed.values() if isinstance(parsed, dict) else parsed:
            yield from _leaves(item)
    elif not isinstance(parsed, bool | None):
        yield str(parsed)
