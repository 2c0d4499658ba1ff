"""The shared linear algebra, against SciPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg

from xpcf.core.arrays import orthonormal


@pytest.mark.parametrize("apart", [1, 1e-3, 1e-5])
@pytest.mark.parametrize("seed", range(5))
def test_a_basis_spans_its_columns_whatever_repeats_and_whatever_their_units(apart, seed):
    rng = np.random.default_rng(seed)
    columns = rng.standard_normal((500, 1)) + apart * rng.standard_normal((500, 6))
    repeats = np.c_[columns @ rng.standard_normal((6, 3)), np.zeros(500)]
    basis = orthonormal(columns * 10.0 ** rng.integers(-20, 20, 6), repeats)
    assert_allclose(basis.T @ basis, np.eye(6), atol=1e-11)
    assert linalg.subspace_angles(basis, columns).max() < 1e-8


def test_no_columns_have_an_empty_basis():
    assert orthonormal(np.zeros((5, 2))).shape == orthonormal(np.zeros((5, 0))).shape == (5, 0)
