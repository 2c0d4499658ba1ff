"""The part of a response that one figure shows, and the words for it."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import xarray as xr

from xpcf.errors import InputError
from xpcf.plot import layers

LEADING = ("treatment", "lag")


@dataclass(frozen=True)
class View:
    """Tables along treatment, lag and at most two dimensions of the outcome.

    ``where`` names what was selected. ``headed`` tells whether the figure has room for a heading.
    """

    effect: xr.Dataset
    unadjusted: xr.Dataset | None
    where: str
    lags_chosen: bool
    headed: bool

    @classmethod
    def of(
        cls, effect: xr.Dataset, unadjusted: xr.Dataset | None, at: Mapping[str, Any], headed: bool
    ) -> Self:
        """Select ``at``, and then the strongest layer along each further dimension."""
        effect = _by_treatment(effect)
        picked = layers.locate(effect.estimate, at, exact=LEADING)
        # Labels keep their place on a dimension that has none of its own.
        counters = {dim: effect[dim] for dim in picked if len(picked[dim]) == 1}
        part = effect.estimate.assign_coords(counters).isel(picked)
        if at and not part.notnull().any():
            raise InputError(f"There is no estimate at {dict(at)}; choose a place that has data.")
        single = {d: 0 for d in part.dims if d not in LEADING and part.sizes[d] == 1}
        words = layers.describe(part, {dim: 0 for dim in single if dim in picked})
        part = part.isel(single)
        # Treatments have different units, and each should count the same.
        layer = layers.strongest(part / abs(part).max(part.dims[1:]), LEADING)
        where = ", ".join(words + layers.describe(part, layer))

        def cut(table: xr.Dataset) -> xr.Dataset:
            return table.isel(picked).isel(single | layer)

        other = None if unadjusted is None else cut(_by_treatment(unadjusted))
        return cls(cut(effect), other, f" ({where})" if where else "", "lag" in at, headed)

    @property
    def dims(self) -> tuple[Hashable, ...]:
        """The outcome's dimensions that are left."""
        return self.effect.estimate.dims[2:]

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of treatments and of lags."""
        return self.effect.sizes["treatment"], self.effect.sizes["lag"]

    def isel(self, **indices: Any) -> Self:
        """Index both tables."""
        other = None if self.unadjusted is None else self.unadjusted.isel(indices)
        return replace(self, effect=self.effect.isel(indices), unadjusted=other)

    def thinned(self, most: int) -> Self:
        """Keep at most ``most`` evenly spaced lags, unless the caller chose them."""
        step = 1 if self.lags_chosen else -(-self.shape[1] // max(most, 1))
        return self.isel(lag=slice(None, None, step))

    @property
    def heading(self) -> str:
        """What responds to what, and where."""
        attrs, pushed = self.effect.attrs, [str(name) for name in self.effect.treatment.values]
        listed = " and ".join(filter(None, [", ".join(pushed[:-1]), pushed[-1]]))
        return f"{attrs['quantity'].capitalize()} of {attrs['outcome']}{self.where} to {listed}"

    def label(self, treatment: int) -> str:
        """Return the quantity, in full if no heading names it, and its units."""
        units = str(self.effect["units"].values[treatment])
        name = self.effect.attrs["quantity"]
        name = name if self.headed else self.effect.estimate.attrs.get("long_name", name)
        return name + ("" if units in ("", "1") else f" [{units}]")

    def title(self, treatment: int, lag: int | None = None, place: str = "") -> str:
        """Return what sets one panel apart from the others."""
        words = [str(self.effect.treatment.values[treatment]) if self.shape[0] > 1 else "", place]
        if lag is not None:
            steps, units = int(self.effect.lag[lag]), str(self.effect.lag.attrs.get("units", ""))
            if units[:1].isdigit():
                units = f"× {units}"
            elif steps == 1:
                units = units.removesuffix("s")
            words.append(f"lag {steps} {units}".strip())
        return ", ".join(filter(None, words))


def _by_treatment(table: xr.Dataset) -> xr.Dataset:
    """Give one treatment the dimension and the coordinate of units that several have."""
    if "treatment" not in table.dims:
        name = table.coords.get("treatment", table.attrs["treatment"])
        table = table.drop_vars("treatment", errors="ignore").expand_dims(
            treatment=[str(np.asarray(name))]
        )
    units = table.coords.get("units", table.estimate.attrs.get("units", ""))
    units = np.broadcast_to(np.asarray(units), table.sizes["treatment"])
    return table.assign_coords(units=("treatment", units)).transpose(*LEADING, ...)
