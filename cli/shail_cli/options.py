"""Arguments and flags that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from shail_protocol.errors import ShailError

Env = Annotated[
    str,
    Argument(
        metavar="ENV",
        help="driving, cartpole, handwriting, gym:ID, dm:HOST:PORT, module:name, "
        "or a name that --simulator hosts.",
    ),
]
RunFolder = Annotated[Path, Argument(metavar="RUN", help="A folder that `shail train` wrote.")]
Address = Annotated[
    str | None,
    Option(
        "--simulator",
        metavar="HOST:PORT",
        envvar="SHAIL_SIMULATOR",
        help="A running simulator. Without it, shail starts its own.",
    ),
]
Timeout = Annotated[float, Option(help="Seconds that the simulator may take over one reply.")]
Workers = Annotated[
    int, Option(min=1, help="Simulator processes to start, or calls at once to --simulator.")
]
EnvOptions = Annotated[
    list[str] | None,
    Option("--env-option", metavar="KEY=VALUE", help="A setting of the simulator. Repeatable."),
]
Horizon = Annotated[int | None, Option(min=1, help="Cut episodes short after this many steps.")]
Expert = Annotated[
    str | None,
    Option(metavar="NAME|module:function", help="A simulated expert. By default the first."),
]
Columns = Annotated[
    str | None,
    Option(
        metavar="NAME=COLUMN,...",
        help="Where your files hold the features: a column, or an expression such as hour(when).",
    ),
]
Sheet = Annotated[
    str | None, Option(metavar="NAME", help="A workbook's sheet. By default the one that fits.")
]
SkipIncomplete = Annotated[
    bool, Option("--skip-incomplete", help="Leave out rows with empty or n/a cells.")
]
TestDemos = Annotated[
    list[Path] | None, Option(metavar="FILE", help="Held-out demonstrations, for test accuracy.")
]
Seed = Annotated[int, Option(min=0, help="The same seed gives the same result.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]
Force = Annotated[bool, Option("--force", help="Replace the output if it exists.")]


def parse_pairs(flag: str, texts: list[str] | None) -> dict[str, str]:
    """{KEY: VALUE} from the uses of a repeatable KEY=VALUE flag."""
    pairs = {}
    for text in texts or []:
        key, equals, value = text.partition("=")
        if not (equals and key.strip()):
            raise ShailError(f"{flag} got {text!r}. Write KEY=VALUE.")
        pairs[key.strip()] = value.strip()
    return pairs
