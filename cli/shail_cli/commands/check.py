from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit

from shail_cli.options import EnvOptions, Json, Seed, Timeout, parse_pairs
from shail_protocol import REPLY_SECONDS

if TYPE_CHECKING:
    from shail.conformance import Checked

_COLOURS = {"ok": "green", "warning": "yellow", "failed": "bold red", "skipped": "dim"}


def check(
    address: Annotated[str, Argument(metavar="HOST:PORT", help="A running simulator.")],
    env: Annotated[str | None, Argument(metavar="[ENV]", help="By default, all of them.")] = None,
    env_option: EnvOptions = None,
    seed: Seed = 0,
    timeout: Timeout = REPLY_SECONDS,
    as_json: Json = False,
) -> None:
    """Test whether a simulator keeps the protocol, and say what to mend."""
    from shail import conformance
    from shail_cli.output import print_json, say
    from shail_cli.progress import showing

    options, stages = parse_pairs("--env-option", env_option), ["connecting"]
    with showing(lambda: stages[-1]):
        results = conformance.check(
            address, env, options=options, seed=seed, timeout=timeout, stage=stages.append
        )
    passed = all(checked.passed for checked in results)
    if as_json:
        print_json({"address": address, "passed": passed, "environments": results})
    else:
        for checked in results:
            _print_findings(checked)
        statuses = [finding.status for checked in results for finding in checked.findings]
        tally = f"failed: {statuses.count('failed')}, warnings: {statuses.count('warning')}"
        say(f"{'Ready to train on' if passed else 'Not ready to train on'} ({tally}).")
    if not passed:
        raise Exit(1)


def _print_findings(checked: Checked) -> None:
    from rich.text import Text

    from shail_cli.output import out, table

    grid = table(checked.name, "", "")
    grid.columns[2].overflow = "fold"
    for finding in checked.findings:
        status = Text(finding.status, _COLOURS[finding.status])
        grid.add_row(finding.check, status, " ".join(finding.detail.split()))
    out.print(grid)
