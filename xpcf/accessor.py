"""The ``.pcf`` accessor: a stateless door to the package's functions."""

from typing import Any, Generic

import xarray as xr

from xpcf.curves import dose_response
from xpcf.inputs.axes import Data
from xpcf.inputs.series import SeriesLike
from xpcf.inputs.space.means import area_mean
from xpcf.inputs.space.regions import Range
from xpcf.inputs.time.seasons import seasonal_mean
from xpcf.linear import fit
from xpcf.results.curve import CurveResult
from xpcf.results.fit import FitResult
from xpcf.reusable import Proxies, proxies


@xr.register_dataset_accessor("pcf")
@xr.register_dataarray_accessor("pcf")
class PCFAccessor(Generic[Data]):
    """``ds.pcf.fit(...)`` is ``xpcf.fit(ds, ...)``, and so on for each method."""

    def __init__(self, data: Data) -> None:
        self._data: Data = data

    def fit(self, treatment: SeriesLike, outcome: SeriesLike, **options: Any) -> FitResult:
        """Find the confounders of two series, and the linear effect; see `xpcf.fit`."""
        return fit(self._data, treatment, outcome, **options)

    def dose_response(
        self, treatment: SeriesLike, outcome: SeriesLike, **options: Any
    ) -> CurveResult:
        """Estimate a dose-response curve; see `xpcf.dose_response`."""
        return dose_response(self._data, treatment, outcome, **options)

    def proxies(self, **options: Any) -> Proxies:
        """Reduce the field once, for many questions; see `xpcf.proxies`."""
        return proxies(self._data, **options)

    def area_mean(self, lat: Range = None, lon: Range = None) -> Data:
        """Average over a box; see `xpcf.area_mean`."""
        return area_mean(self._data, lat=lat, lon=lon)

    def seasonal_mean(self, season: str, *, dim: str | None = None) -> Data:
        """Average each year's season; see `xpcf.seasonal_mean`."""
        return seasonal_mean(self._data, season, dim=dim)
