"""What shail does to start quickly must leave other libraries as they are."""

import subprocess
import sys

START = """
import sys
from shail_cli.imports import heavy_imports
with heavy_imports():
    import shail.training, shail_simulator.domains
    print([name for name, module in sys.modules.items() if name.startswith("scipy") and (
        module is None or type(module).__module__.startswith("shail"))])
import numba.np.arraymath, sklearn.isotonic, scipy.stats
print(numba.np.arraymath._HAVE_BLAS, sklearn.isotonic.spearmanr is scipy.stats.spearmanr)
"""


def test_scikit_learn_and_numba_get_the_real_scipy():
    printed = subprocess.check_output([sys.executable, "-c", START], text=True)
    assert printed.split() == ["[]", "True", "True"]
