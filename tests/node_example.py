"""Running examples/node, and other servers that print their address."""

import os
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

NODE_EXAMPLE = Path(__file__).parents[1] / "examples" / "node"


def require_node():
    if not (shutil.which("node") and (NODE_EXAMPLE / "node_modules").is_dir()):
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop("This needs Node.js, and `npm ci --prefix examples/node`.")


@contextmanager
def started(command, **keywords):
    """Gives the address at the end of the server's first line."""
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **keywords) as server:
        try:
            yield server.stdout.readline().split()[-1]
        finally:
            server.kill()
