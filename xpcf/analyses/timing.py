"""When each part of a question is taken: its season, and its shift against the field."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TypeAlias

import xarray as xr

from xpcf.inputs.axes import Data
from xpcf.inputs.fields import as_dataset
from xpcf.inputs.time.axis import YEARLY, TimeAxis
from xpcf.options import Question
from xpcf.proxy.fields import UnreadField
from xpcf.proxy.reduced import ReducedField
from xpcf.proxy.seasonal import averaged
from xpcf.study.field_seasons import field_in_season
from xpcf.study.outcomes import Outcome
from xpcf.study.seasons import Seasons, in_season
from xpcf.study.terms import Term

Field: TypeAlias = UnreadField | ReducedField


@dataclass(frozen=True)
class Timing:
    """Any seasons, and the steps from field to treatment and from there to the outcome at lag 0."""

    seasons: Seasons | None
    field_shift: int
    outcome_shift: int

    @classmethod
    def of(cls, axis: TimeAxis, question: Question) -> "Timing":
        """Read ``season`` and ``field_lag``. A field with a yearly ``axis`` keeps its months."""
        if (season := question.season) is None:
            return cls(None, question.field_lag, 0)
        if axis.frequency == YEARLY:
            named = dict(season) if isinstance(season, Mapping) else {"treatment": season}
            own = axis.season or Seasons.of(season, 0).treatment
            season = {"field": own.name} | named
        seasons = Seasons.of(season, question.field_lag)
        return cls(seasons, seasons.field_shift, seasons.outcome_shift)

    def shift(self, role: str) -> int:
        """Return how many steps after the field a role is taken. Proxies keep step with it."""
        shifts = {"treatment": 0, "covariate": 0, "outcome": self.outcome_shift}
        return self.field_shift + shifts[role] if role in shifts else 0

    def averaged(self, data: Data, role: str) -> Data:
        """Return the means over a role's season, if there are seasons."""
        if self.seasons is None:
            return data
        seasons = dict.fromkeys(("treatment", "covariate"), self.seasons.treatment)
        season = (seasons | {"outcome": self.seasons.outcome}).get(role, self.seasons.field)
        return in_season(data, season, f"the {role}")

    def term(self, series: xr.DataArray, axis: TimeAxis, role: str, lag: int = 0) -> Term:
        """Load a series, and pair it with the field's ``axis``."""
        return Term.of(self.averaged(series, role), axis, role, self.shift(role) + lag)

    def outcome(self, ds: xr.Dataset, name: str, axis: TimeAxis, lag: int) -> Outcome:
        """Pair the outcome of a response with the field's ``axis``, without loading it."""
        ds = as_dataset(self.averaged(ds, "outcome"))
        return Outcome.of(ds, name, axis, self.shift("outcome") + lag)

    def reduced(self, field: UnreadField) -> ReducedField:
        """Reduce the whole record of a field, in its season."""
        return self._unread(field).reduce()

    def field(self, field: Field) -> Field:
        """Return the field in its season."""
        if isinstance(field, UnreadField):
            return self._unread(field)
        return field if self.seasons is None else averaged(field, self.seasons.field)

    def _unread(self, field: UnreadField) -> UnreadField:
        if self.seasons is None:
            return field
        known = {key: field.settings[key] for key in ("variables", "members")}
        season, most = self.seasons.field, field.options.max_gaps
        ds, notes = field_in_season(
            field.ds, field.names, season, field.dim, known["members"], most
        )
        dim = field.dim if field.dim in ds.dims else "year"
        return replace(UnreadField.of(ds, replace(field.options, dim=dim, **known)), notes=notes)
