"""The model stands without its tools, and a copy that is not built says so."""

import shutil
import subprocess
import sys
from pathlib import Path

import dpfm

PACKAGE = Path(dpfm.__file__).parent

USES_OF_A_MATRIX = """
import pickle, sys
import dpfm
X, names = [[9, 8, 0, 0], [0, 0, 7, 9]] * 10, list("abcd")
model = dpfm.DPFM((3, 2), keywords={"first": ["a"]}).fit(X, feature_names=names)
model.partial_fit(X).name_factors({1: "second"}).save(sys.argv[1])
pickle.loads(pickle.dumps(dpfm.load(sys.argv[1]))).shares(X)
model.perplexity(X), model.top_features(), model.topic_quality(X)
dpfm.DPFMClassifier(3).fit(X, [0, 1] * 10).predict(X)
print([name for name in sys.modules if name.startswith(("dpfm._tools", "dpfm.plot"))])
"""


def python(*arguments, **options):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, **options)


def test_a_model_of_a_matrix_loads_no_tool(tmp_path):
    done = python("-W", "ignore", "-c", USES_OF_A_MATRIX, tmp_path / "model.dpfm")
    assert done.stdout == "[]\n", done.stderr


def test_the_tools_are_listed_before_they_are_loaded():
    assert set(dpfm.__all__) <= set(dir(dpfm))
    assert not hasattr(dpfm, "reed")


def test_an_unbuilt_copy_says_what_to_do(tmp_path):
    shutil.copytree(PACKAGE, tmp_path / "dpfm", ignore=shutil.ignore_patterns("*.so"))
    # Without site, since an editable install would lend the copy its own core.
    done = python("-S", "-c", "import dpfm", cwd=tmp_path)
    assert done.stderr.endswith("is not built. Run `pip install .` in the folder above it.\n")
