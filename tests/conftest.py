import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from dpfm import DPFM, _core
from tests.corpora import planted

# The same few examples in every run.
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(params=_core.instruction_sets())
def instruction_set(request):
    before = _core.instruction_set()
    _core.use_instruction_set(request.param)
    yield request.param
    _core.use_instruction_set(before)


@pytest.fixture(scope="session")
def X():
    return planted(n_rows=120, n_columns=60, length=30).matrix


@pytest.fixture(scope="session")
def model(X):
    return DPFM((13, 5, 3), max_iter=60, n_draws=5).fit(X)


@pytest.fixture(scope="session")
def data_folder():
    if "DPFM_DATA" not in os.environ:
        pytest.skip("DPFM_DATA does not name a folder of real corpora")
    return Path(os.environ["DPFM_DATA"])
