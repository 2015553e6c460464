"""How `shail train` hands over its run: saved in a folder, and summed up."""

import re
import shlex
from itertools import count
from pathlib import Path

from shail.common.formatting import counted
from shail.common.signals import stops_ignored
from shail.common.storage import versioned
from shail.runs.results import TREE_FLOOR
from shail.runs.run import Run, holds_run
from shail_cli.output import err, out, print_json, print_results, say
from shail_protocol.errors import ShailError


def new_folder(env: str) -> Path:
    return _numbered(Path("runs", re.sub(r"[^\w-]+", "-", env)[:80]))


@stops_ignored()
def deliver(run: Run, output: Path | None, force: bool, as_json: bool) -> None:
    """A run that was cut short never replaces another: it goes beside it."""
    folder = output or new_folder(run.summary.env)
    if is_aside := run.summary.is_cut_short and holds_run(folder):
        folder = _numbered(Path(f"{folder.resolve()}-unfinished"))
    try:
        run.save(folder, force and folder == output)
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
    kept = f"{output} is kept as it was, since this training did not finish. " * is_aside
    say(f"{kept}Saved in {folder}. {advice}", err if as_json else out)
    if (verdict := run.summary.verdict) and not as_json:
        say(f"\n{verdict.evidence} {verdict.lead_in}")
        if verdict.command:
            say(f"  {verdict.command_line('./' * str(folder).startswith('-') + str(folder))}")


def _numbered(stem: Path) -> Path:
    return next(path for n in count(1) if not (path := Path(f"{stem}-{n}")).exists())


def _print_summary(run: Run) -> None:
    summary = run.summary
    say(f"{summary.env}, {summary.pairs:,} pairs, shaping {summary.shaping}")
    if run.settings.ask:
        say(f"The expert was asked for {counted(summary.asked, 'label')}.")
    print_results(run.named_results)
    for caveat in summary.caveats():
        say(caveat)
    if run.source:
        say("This policy is a tree. To read it: shail export RUN -o rule.txt")
    elif run.policy.model.kind != "linear":
        say(f"This policy is a {run.policy.model.kind}.")
    for rule in run.policy.never:
        say(f"Hard rule: never {rule}")
    if run.policy.history > 1:
        say(f"It sees its last {run.policy.history} states: call policy.reset() for each episode.")
    if run.policy.sample:
        say("This policy draws its actions: call policy.act(), since predict() never draws.")
    if run.policy.repeat > 1:
        say(f"Hold each of this policy's actions for {run.policy.repeat} steps.")
    if run.settings.traits.keeps_floor:
        side = "at or above" if summary.feasible else "below"
        fit = f"{summary.log_likelihood:.4g} is {side} the floor, {summary.floor:.4g}."
        say(f"Log-likelihood {fit}" + (f" {TREE_FLOOR}" if run.source else ""))
    say(f"{summary.simulator_steps:,} simulator steps, {summary.seconds:.1f} s. {summary.ending}")
