"""Runs the notebook in the current folder, and fails unless it shows all that it should."""

from pathlib import Path

import nbformat
from nbclient import NotebookClient

path = Path(__file__).parents[1] / "examples/notebook/cartpole.ipynb"
notebook = nbformat.read(path, as_version=4)
NotebookClient(notebook, timeout=600).execute()
nbformat.write(notebook, "executed.ipynb")
outputs = str([cell.get("outputs") for cell in notebook.cells])
for expected in "<th>score</th>", "data:image/gif", "Balanced for 200 steps":
    if expected not in outputs:
        raise SystemExit(f"The notebook's outputs lack {expected!r}.")
print("The notebook ran from its first cell to its last.")
