from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from shail_cli.imports import heavy_imports
from shail_cli.options import Address, Json, Timeout
from shail_protocol import REPLY_SECONDS
from shail_protocol.errors import ShailError


def experiment(
    name: Annotated[
        str,
        Argument(
            metavar="NAME|FILE.toml",
            help="driving-e1, driving-e2, driving-inconsistent, cartpole-e1, cartpole-e2, "
            "handwriting, paper (all of those), bound, or a file of your own.",
        ),
    ],
    methods: Annotated[
        str | None, Option(metavar="M,...", help="Run these methods, such as shail,il.")
    ] = None,
    pairs: Annotated[
        str | None, Option(metavar="N,...", help="Give every method these numbers of pairs.")
    ] = None,
    repeats: Annotated[int | None, Option(min=1, help="Repeat every method this often.")] = None,
    workers: Annotated[
        int | None, Option(min=1, max=1024, help="Local processes. By default one for each core.")
    ] = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Use this Dask cluster instead.")
    ] = None,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="DIR", help="By default one in runs/ for these settings."),
    ] = None,
    show: Annotated[
        bool, Option("--show", help="Print the experiment's file, to copy, and run nothing.")
    ] = False,
    seed: Annotated[int | None, Option(min=0, help="In place of the file's seed.")] = None,
    simulator: Address = None,
    timeout: Timeout = REPLY_SECONDS,
    force: Annotated[bool, Option("--force", help="Discard earlier results; start over.")] = False,
    as_json: Json = False,
) -> None:
    """Draw learning curves. The same command again carries on where it stopped."""
    with heavy_imports():
        from shail.experiments.running import Tally, run_experiment
        from shail_cli import experiment_output
        from shail_cli.output import err, say
        from shail_cli.progress import showing

    if show:
        return experiment_output.print_file(name)
    if workers and scheduler:
        raise ShailError("--workers counts local processes. Give either it or --scheduler.")
    if name == "bound":
        from shail.experiments.bound import TRIALS, run_bound
        from shail_cli.delivery import new_folder

        if methods or pairs or scheduler:
            raise ShailError("bound has no --methods, --pairs or --scheduler. Leave them out.")
        folder = output or new_folder("bound")
        points = run_bound(folder, repeats or TRIALS, seed or 0, force)
        return experiment_output.print_bound(folder, points, as_json)

    flags = {
        "methods": methods and _items(methods),
        "pairs": pairs and _counts(pairs),
        "repeats": repeats,
        "seed": seed,
        "simulator": simulator,
    }
    tally = Tally()
    try:
        with showing(lambda: experiment_output.status(tally)):
            run_experiment(
                name,
                {key: value for key, value in flags.items() if value is not None},
                output=output,
                workers=workers,
                scheduler=scheduler,
                timeout=timeout,
                force=force,
                tally=tally,
            )
    except KeyboardInterrupt:
        say(f"Stopped at {experiment_output.status(tally)}. The same command carries on.", err)
        raise Exit(130) from None
    return experiment_output.print_outcome(tally, as_json)


def _items(text: str) -> list[str]:
    return text.replace(",", " ").split()


def _counts(text: str) -> list[int]:
    try:
        return [int(item) for item in _items(text)]
    except ValueError:
        raise ShailError(f"--pairs got {text!r}. Write whole numbers, as in 10,100.") from None
