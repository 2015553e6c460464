"""Options that reach other people's code, and who may set them."""

import json
from collections.abc import Mapping
from typing import Any

from shail_protocol.errors import ShailError, UnknownNameError


def permitted(operator: Mapping[str, str], client: Mapping[str, str]) -> dict[str, str]:
    """The options in force. Text could name a module or a file, so a client may only change the
    operator's options, and only to numbers, true and false."""
    for key, text in client.items():
        if key not in operator:
            raise UnknownNameError.among("option", key, operator)
        if text != operator[key] and not isinstance(parse(text), int | float):
            raise ShailError(
                f"{key} is {text[:100]!r}. Give a number, true or false: "
                "text can be set only with `shail serve --env-option`."
            )
    return {**operator, **client}


def parse(text: str) -> Any:
    """JSON, in which true, false and none may have any letter case, or else the text itself."""
    try:
        return json.loads(
            {"none": "null", "true": "true", "false": "false"}.get(text.lower(), text)
        )
    except ValueError, RecursionError:
        return text
