import os
from pathlib import Path

import matplotlib
import numpy as np
import pytest
from hypothesis import settings
from threadpoolctl import threadpool_limits

import xpcf
from xpcf.core.spectrum import Spectrum

matplotlib.use("agg")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _one_blas_thread():
    """The matrices here are small, and the tests may run in parallel."""
    with threadpool_limits(1):
        yield


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    from matplotlib import pyplot

    pyplot.close("all")


@pytest.fixture
def exact_pcs(monkeypatch):
    """Take the PCs to be free of noise, as the oracles do."""
    monkeypatch.setattr(
        Spectrum, "noise_share", property(lambda spectrum: np.zeros(spectrum.eigengap))
    )


@pytest.fixture(scope="session")
def data():
    """The folder of real data, which is not part of the repository."""
    default = Path(__file__).parents[2] / "shared" / "data"
    folder = Path(os.environ.get("XPCF_DATA", default)).resolve()
    if not folder.is_dir():
        pytest.skip("real data not found: set XPCF_DATA (see data/README.md)")
    return folder


@pytest.fixture(scope="session")
def grid():
    """Twenty years of a monthly global field, with an effect of 0.5."""
    return xpcf.datasets.simulate_grid(240, shape=(12, 24), random_state=3)


@pytest.fixture(scope="session")
def result(grid):
    return grid.pcf.fit("treatment", "outcome", n_confounders=1)


@pytest.fixture(scope="session")
def summer(data):
    return xpcf.datasets.load_summer_nao("slp", data)
