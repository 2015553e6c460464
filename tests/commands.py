"""Two ways to run the `shail` command. Each checks that it fails only if it should, and cleanly."""

import os
import signal
import subprocess
import sys
from contextlib import ExitStack, chdir, contextmanager, redirect_stderr, redirect_stdout
from io import BytesIO, TextIOWrapper
from pathlib import Path
from unittest.mock import patch

from shail.common.signals import STOPS
from shail_cli.main import main


def in_own_process(folder, *arguments, fails=False, **environment):
    done = subprocess.run(
        [sys.executable, "-m", "shail_cli", *map(str, arguments)],
        cwd=folder,
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=120,
    )
    return _checked(done, fails)


def in_this_process(folder, *arguments, fails=False, **environment):
    command, code = ["shail", *map(str, arguments)], 0
    out, err = (TextIOWrapper(BytesIO(), "utf-8", write_through=True) for _ in range(2))
    with (
        working_in(folder),
        patch.dict(os.environ, environment),
        patch.object(sys, "argv", command),
        redirect_stdout(out),
        redirect_stderr(err),
        ExitStack() as handlers,
    ):
        for stop in STOPS:
            handlers.callback(signal.signal, stop, signal.getsignal(stop))
        try:
            main()
        except SystemExit as end:
            code = end.code or 0
    if isinstance(code, str):  # As Python treats it.
        print(code, file=err)
        code = 1
    printed = (stream.buffer.getvalue().decode() for stream in (out, err))
    return _checked(subprocess.CompletedProcess(command, code, *printed), fails)


@contextmanager
def working_in(folder):
    """Afterwards, the modules that were imported from that folder are forgotten."""
    known = set(sys.modules)
    try:
        with chdir(folder), patch.object(sys, "path", list(sys.path)):
            yield
    finally:
        sys.path_importer_cache.pop(str(folder), None)
        for name in sys.modules.keys() - known:
            if Path(getattr(sys.modules[name], "__file__", None) or "").is_relative_to(folder):
                del sys.modules[name]


def _checked(done, fails):
    assert "Traceback" not in done.stderr, done.stderr
    assert (done.returncode != 0) == fails, done.stderr
    return done
