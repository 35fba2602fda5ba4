"""Check an installed dpfm. Run it from outside the checkout, with that environment's Python."""

import subprocess
import sys
import sysconfig
import tempfile
from importlib.resources import files
from pathlib import Path

import dpfm

# scikit-learn bundles an OpenMP of its own, which must get on with ours in either order.
BESIDE_SCIKIT_LEARN = """
import {}, {}, numpy
X = numpy.random.default_rng(0).poisson(1, (400, 30))
fits = []
for threads in (2, 1, 2):
    fits.append(dpfm.DPFM(4, max_iter=9, n_jobs=threads).fit(X).components_)
    sklearn.cluster.KMeans(3).fit(X)
assert (fits[0] == fits[1]).all() and (fits[0] == fits[2]).all()
"""


def main() -> None:
    assert Path(dpfm.__file__).is_relative_to(sys.prefix), "this is the checkout's dpfm"
    for name in (
        "py.typed",
        "_core.pyi",
        "_tools/read/_parsers.pyi",
        "_tools/read/_scanner.pyi",
        "_tools/show/assets/report.css",
    ):
        assert files("dpfm").joinpath(name).is_file(), f"{name} is missing"
    program = Path(sysconfig.get_path("scripts"), "dpfm")
    version = subprocess.check_output([program, "--version"], text=True)
    assert "no OpenMP" not in version, version
    with tempfile.TemporaryDirectory() as folder:
        for order in (("dpfm", "sklearn.cluster"), ("sklearn.cluster", "dpfm")):
            code = BESIDE_SCIKIT_LEARN.format(*order)
            subprocess.run([sys.executable, "-W", "ignore", "-c", code], cwd=folder, check=True)
        tree = subprocess.check_output([program, "demo", "--max-iter", "60"], cwd=folder, text=True)
        assert "meta-topic" in tree and Path(folder, "dpfm-demo.html").is_file()
    print(f"Works: {version}", end="")


if __name__ == "__main__":
    main()
