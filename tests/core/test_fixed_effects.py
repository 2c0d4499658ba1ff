"""The fixed terms against the dummy variables that they stand for."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from xpcf.core.arrays import lagged_products, orthonormal, residual
from xpcf.core.fixed_effects import FixedEffects


def panel(members, steps, seasons, forced=True):
    member, step = np.divmod(np.arange(members * steps), steps)
    design = np.column_stack([np.ones(len(step)), step, np.eye(seasons)[step % seasons]])
    own = (np.eye(members)[member][:, :, None] * design[:, None]).reshape(len(step), -1)
    dummies = np.hstack([own, np.eye(steps)[step]]) if forced else own
    return (
        FixedEffects(design, member, step if forced else step[:0], step),
        dummies,
        step + 1000 * member,
    )


@given(
    st.integers(2, 12),
    st.integers(12, 30),
    st.sampled_from([1, 4]),
    st.booleans(),
    st.floats(0, 0.4),
)
def test_it_is_the_projection_on_the_dummies(members, steps, seasons, forced, missing):
    fixed, dummies, _ = panel(members, steps, seasons, forced)
    rng = np.random.default_rng(members * steps)
    rows = rng.random(len(dummies)) >= missing
    fixed, basis = fixed.take(rows), orthonormal(dummies[rows])
    values = 100 + rng.standard_normal((rows.sum(), 3))
    expected = residual(values, basis) + values.mean(axis=0)
    np.testing.assert_allclose(fixed.remove(values), expected, atol=1e-8)
    assert fixed.rank == basis.shape[1] - 1


def test_leverage_and_lagged_products_of_equal_members():
    fixed, dummies, steps = panel(5, 24, 4)
    basis = orthonormal(dummies)
    np.testing.assert_allclose(fixed.leverage, np.sum(basis**2, axis=1) - 1 / len(basis))
    np.testing.assert_allclose(
        fixed.lagged_products(steps, 5), lagged_products(basis.T, steps, 5).sum(axis=1)
    )


def test_a_column_that_is_absorbed_leaves_no_rounding():
    fixed, dummies, _ = panel(3, 20, 1)
    assert np.ptp(fixed.remove(dummies @ np.sin(np.arange(dummies.shape[1])))) == 0
