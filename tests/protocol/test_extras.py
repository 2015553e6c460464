"""What a user is told when an optional library is missing."""

import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from shail_protocol.errors import ShailError
from shail_protocol.extras import needing

PROJECT = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
OPTIONAL = [
    (extra, Requirement(line))
    for extra, lines in PROJECT["optional-dependencies"].items()
    for line in lines
    if extra != "all"
]


@pytest.mark.parametrize("minor", [14, 15])
@pytest.mark.parametrize(("extra", "library"), OPTIONAL, ids=str)
def test_an_extra_is_advised_only_where_it_brings_the_library(monkeypatch, extra, library, minor):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "version_info", (3, minor, 0))
        with pytest.raises(ShailError) as refusal, needing(extra, "This"):
            raise ModuleNotFoundError(name=library.name)

    message = str(refusal.value)
    brings = not library.marker or library.marker.evaluate({"python_version": f"3.{minor}"})
    assert (f"pip install 'shail[{extra}]'" in message) == brings
    assert ("under Python 3.14" in message) != brings
