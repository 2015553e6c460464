"""How `shail train` hands over its run: saved in a folder, and summed up."""

import re
import shlex
from itertools import count
from pathlib import Path

from shail.common.storage import versioned
from shail.runs.run import Run
from shail_cli.output import err, out, print_json, print_results, say
from shail_protocol.errors import ShailError


def new_folder(env: str) -> Path:
    name = re.sub(r"[^\w-]+", "-", env)[:80]
    return next(path for n in count(1) if not (path := Path("runs", f"{name}-{n}")).exists())


def deliver(run: Run, output: Path | None, force: bool, as_json: bool) -> None:
    folder = output or new_folder(run.summary.env)
    try:
        run.save(folder, force)
    except ShailError as error:  # Another process may have taken the name, or filled that disk.
        folder = new_folder(run.summary.env)
        run.save(folder)
        if output:
            raise ShailError(f"{error} This run is in {folder}.") from None
    if as_json:
        print_json(versioned(run.summary))
    else:
        _print_summary(run)
    advice = f"Read report.html there, or watch it: shail view {shlex.quote(str(folder))}"
    say(f"Saved in {folder}. {advice}", err if as_json else out)


def _print_summary(run: Run) -> None:
    summary = run.summary
    say(f"{summary.env}, {summary.pairs:,} pairs, shaping {summary.shaping}")
    print_results({name: summary.results[who] for who, name in run.names.items()})
    if summary.shaping_is_score:
        say("The score is the shaping reward itself, which training saw.")
    if run.policy.sample:
        say("This policy draws its actions: call policy.act(), since predict() never draws.")
    if run.policy.repeat > 1:
        say(f"Hold each of this policy's actions for {run.policy.repeat} steps.")
    say(
        f"Log-likelihood {summary.log_likelihood:.4g} is "
        f"{'at or above' if summary.feasible else 'below'} the floor, {summary.floor:.4g}."
    )
    say(
        f"{summary.simulator_steps:,} simulator steps, {summary.seconds:.1f} s, "
        f"stopped by: {summary.stopped_by}."
    )
