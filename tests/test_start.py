"""What the command line does to start quickly must not change what libraries do."""

import subprocess
import sys

import pytest

START = """
import sys
from shail_cli.imports import heavy_imports
with heavy_imports():
    import shail.training
    {during}
"""


def printed(during, after):
    code = START.format(during=during) + after
    return subprocess.check_output([sys.executable, "-c", code], text=True).strip()


def test_scipy_stats_loads_only_when_scikit_learn_or_a_user_needs_it():
    after = """
print(any(name.startswith("scipy.stats") for name in sys.modules))
from sklearn.isotonic import check_increasing
from sklearn.preprocessing import quantile_transform
print(check_increasing(range(9), range(9, 0, -1)))
print(quantile_transform([[1], [2], [3]], n_quantiles=3, output_distribution="normal")[1, 0])
import scipy.stats
print(scipy.stats.norm.cdf(0), type(scipy.stats) is type(sys))
"""
    assert printed("", after).split() == ["False", "False", "0.0", "0.5", "True"]


@pytest.mark.parametrize(
    ("during", "use"),
    [
        ("from scipy.stats import norm", "norm.cdf(0)"),
        ("from scipy.stats.mstats import gmean", "gmean([0.25, 1])"),
    ],
)
def test_other_imports_of_scipy_stats_work_meanwhile(during, use):
    assert float(printed(during, f"print({use})")) == pytest.approx(0.5)
