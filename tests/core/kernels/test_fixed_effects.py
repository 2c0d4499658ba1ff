"""An ensemble's fixed effects, against the same terms as dummy variables."""

from dataclasses import replace

import numpy as np
import pytest

from xpcf.core.fixed_effects import FixedEffects
from xpcf.core.kernels import METHODS, Tuning, estimate_curve

MEMBERS, PERIODS = 4, 50
AT = np.linspace(-2, 2, 5)


@pytest.fixture(scope="module", params=[1, 5], ids=["one proxy", "five proxies"])
def pair(draw, request):
    data, rng = draw.gaussian(0, MEMBERS * PERIODS, proxy_noise=0.3), np.random.default_rng(1)
    member, period = np.divmod(data.steps, PERIODS)
    dummies = np.hstack([np.eye(MEMBERS)[member], np.eye(PERIODS)[period]])
    x, y = (dummies @ rng.standard_normal((MEMBERS + PERIODS, 2))).T
    proxy = data.proxy + 0.3 * rng.standard_normal((len(x), request.param))
    data = replace(
        data,
        treatment=data.treatment + x,
        outcome=data.outcome + 5 * y + 280,
        proxy=proxy,
        linear=proxy,
        # Samples this far apart have no memory, whose model the two forms fit differently.
        steps=5000 * data.steps,
    )
    fixed = FixedEffects(np.ones((len(x), 1)), member, period, np.arange(len(x)))
    dense = replace(data, controls=dummies, nuisance=dummies.shape[1])
    return replace(data, fixed_effects=fixed), dense


@pytest.mark.parametrize("method", METHODS)
def test_they_give_the_curve_of_dummy_variables(pair, method):
    # The safeguards of a bridge count the degrees of freedom only where they are absorbed.
    fixed = {"anchor": 0.1, "interaction": 0.01} if METHODS[method].instrument else {}
    found, dense = (estimate_curve(method, d, tuning=Tuning(regularization=fixed)) for d in pair)
    assert found.settings["regularization"] == pytest.approx(
        dense.settings["regularization"], rel=1e-3
    )
    # The two losses of an anchored bridge share dummy variables, but absorb them each for itself.
    tolerance = 3e-3 if METHODS[method].two_stage else 1e-4
    np.testing.assert_allclose(found.predict(AT), dense.predict(AT), atol=tolerance)
    np.testing.assert_allclose(*(np.subtract(*c.band(AT)) for c in (found, dense)), rtol=0.1)
    if found.spline:
        assert found.spline.linearity == pytest.approx(dense.spline.linearity, rel=0.01)
        ours, theirs = (
            c.spline.contrast(np.array([[1.0], [-1.0]]), np.array([1.0, -1.0]))
            for c in (found, dense)
        )
        assert ours.value == pytest.approx(theirs.value, abs=1e-4)
        assert ours.stderr == pytest.approx(theirs.stderr, rel=0.01)
