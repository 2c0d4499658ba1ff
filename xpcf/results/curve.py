"""The result of a dose-response estimate."""

from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from xpcf import plot
from xpcf.core import kernels
from xpcf.core.arrays import orthonormal, residual
from xpcf.errors import InputError
from xpcf.inputs.study import Aligned, Study
from xpcf.inputs.time.baseline import Baseline
from xpcf.options import CurveOptions, record, treatment_values
from xpcf.proxy_sets import ProxySet
from xpcf.results import summary
from xpcf.results.samples import labels, study_dataset, study_report
from xpcf.results.storage import Saved, metadata

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

GRID_POINTS = 101


@dataclass(frozen=True, eq=False, repr=False)
class CurveResult(Saved):
    """The mean outcome that each value of the treatment would bring about.

    Made by `xpcf.dose_response`. It is frozen and in memory.
    """

    kind = "curve"

    @classmethod
    def estimate(
        cls,
        study: Study,
        baseline: Baseline,
        proxy: ProxySet,
        second: Aligned | None,
        options: CurveOptions,
        settings: dict[str, Any],
        report: dict[str, Any],
    ) -> "CurveResult":
        """Fit the adjusted and the unadjusted curve to prepared samples. For internal use."""
        samples, design = study.samples(baseline), baseline.design(study.axis)
        nuisance = orthonormal(residual(design, orthonormal(design[:, :1])).round(10))
        data = kernels.CurveData(
            treatment=samples.treatment,
            outcome=samples.outcome,
            **vars(proxy),
            second_proxy=None if second is None else second.values[study.rows],
            controls=np.hstack([nuisance, study.measured]),
            steps=samples.steps,
            nuisance=nuisance.shape[1],
        )
        seed = options.random_state
        model = plain = kernels.estimate_curve(
            options.method, data, tuning=options.tuning(), confidence=options.confidence, seed=seed
        )
        if options.method != "unadjusted":
            plain = kernels.estimate_curve("unadjusted", data, confidence=None, seed=seed)

        grid = np.linspace(samples.treatment.min(), samples.treatment.max(), GRID_POINTS)
        at = model.levels if model.levels.size else grid
        at = at if options.at is None else treatment_values(options.at, "at=")
        unit = labels(study.outcome)
        lower, upper = model.band(at)
        columns = {"estimate": model.predict(at), "lower": lower, "upper": upper}
        columns["unadjusted"] = plain.predict(at)
        curve = xr.Dataset(
            {name: ("treatment", values, unit) for name, values in columns.items()},
            {"treatment": ("treatment", at, labels(study.treatment))},
            {
                "method": options.method,
                "band": model.band_kind,
                "discrete": int(model.levels.size > 0),
            },
        )
        near = {"long_name": "samples nearby", "extrapolation_below": kernels.MIN_SUPPORT}
        curve["support"] = ("treatment", kernels.support(samples.treatment, at), near)
        if options.confidence is not None:
            curve.attrs["confidence"] = options.confidence

        notes = [*study.notes, *(second.notes if second else []), *report["notes"], model.note]
        report = report | study_report(study, baseline) | {"notes": [n for n in notes if n]}
        report |= {"method": options.method, "tuning": model.settings}
        report["second_proxy"] = second and second.name
        if options.method in ("skpv", "spmmr"):
            report |= {"residual_share": model.residual_share, "noise_bound": model.noise_bound}
        stored = {
            name: ([f"{name}_{axis}" for axis in range(array.ndim)], array)
            for name, array in model.to_arrays().items()
        }
        groups = {"curve": curve, "model": xr.Dataset(stored), "samples": study_dataset(study)}
        return cls(groups, metadata(settings | record(options), report))

    @property
    def curve(self) -> xr.Dataset:
        """``estimate, lower, upper, unadjusted`` and ``support``, along ``treatment``.

        ``attrs["band"]`` is ``"confidence"``, or ``"variability"`` if the band leaves out the bias
        of regularisation. ``support`` counts the samples near each value.
        """
        return self._group("curve")

    @property
    def samples(self) -> xr.Dataset:
        """The values that entered the fit, labelled by the field's time."""
        return self._group("samples")

    @property
    def tuning(self) -> dict[str, Any]:
        """The ``bandwidth`` and ``regularization`` used, and each kernel's rank and error."""
        return self.report["tuning"]

    def __repr__(self) -> str:
        return summary.of_curve(self._groups, self._meta).text()

    def _repr_html_(self) -> str:
        return summary.of_curve(self._groups, self._meta).html()

    def predict(self, values: ArrayLike) -> xr.DataArray:
        """Evaluate the curve.

        Parameters
        ----------
        values : array_like
            Treatment values. Beyond the observed range the curve is extrapolation.

        Returns
        -------
        xarray.DataArray
            The mean outcome along ``treatment``, or along the dimension of a DataArray.
        """
        at, curve = treatment_values(values, "values"), self._groups["curve"]
        arrays = {str(name): variable.values for name, variable in self._groups["model"].items()}
        estimate = kernels.Curve.from_arrays(arrays).predict(at)
        if isinstance(values, xr.DataArray) and values.ndim == 1:
            coords, dims = values.coords, values.dims
            return xr.DataArray(estimate, coords, dims, "estimate", curve.estimate.attrs)
        coord = {"treatment": ("treatment", at, curve.treatment.attrs)}
        found = xr.DataArray(estimate, coord, "treatment", "estimate", curve.estimate.attrs)
        return found[0] if np.ndim(values) == 0 else found

    def bias_bound(self, xi: float) -> float:
        """Bound the bias that noise in the outcome gives SKPV and SPMMR.

        Parameters
        ----------
        xi : float
            Ξ of Xu and Gretton: how badly the outcome may blur the confounder. It is at least 1
            and cannot be estimated from the data.

        Returns
        -------
        float
            MΞ in the outcome's units, where M is the largest residual of the outcome.
        """
        if "noise_bound" not in self._meta["report"]:
            raise InputError("The bias bound belongs to method='skpv' and 'spmmr' only.")
        if not (isinstance(xi, Real) and 0 < float(xi) < np.inf):
            raise InputError(f"xi={xi!r} cannot be used; pass a positive number.")
        return self._meta["report"]["noise_bound"] * float(xi)

    def plot(self, *, ax: "Axes | None" = None) -> "Figure":
        """Draw the curve, its band and the unadjusted curve, marking where it is extrapolation.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            Where to draw.

        Returns
        -------
        matplotlib.figure.Figure
        """
        return plot.curve(self.curve, self._groups["samples"].treatment, ax)
