"""How much of the response to an event runs through each mediator.

The outcome is regressed on the treatments, and on the mediators at its own time and before. The
mediators' own pushes are their instruments. A path is the event's effect on what a mediator adds
to that fit, so the paths and the direct effect add up to the whole.
"""

from dataclasses import dataclass, replace

import numpy as np

from xpcf.core.arrays import Floats
from xpcf.core.regression.events import Event, Line
from xpcf.core.regression.local import LocalProjection
from xpcf.core.regression.pushes import Instrument, Pushes, Sample, two_stage
from xpcf.core.regression.solver import Solution, Solver

# A mediator's past is cut into at most so many stretches, each with one coefficient.
MOST_STRETCHES = 16
# They reach back to the treatment, and are at least two. Earlier ones add more noise than they
# mend, unless there are so many samples to each.
SAMPLES_PER_STRETCH = 40


@dataclass(frozen=True)
class Mediators:
    """Mediators at the steps of an event.

    Attributes
    ----------
    local : LocalProjection
        Their regression on the past and on the treatments, which leaves their pushes.
    series : ndarray, shape (mediators, steps)
        Their standardised anomalies.
    length : int
        The steps in one sample of the outcome.
    """

    local: LocalProjection
    series: Floats
    length: int

    def ends(self, event: Event, ahead: int) -> Line:
        """Return the last step of each sample's outcome, which starts so far ``ahead``."""
        places = (event.ends.places + ahead + self.length - 1) % event.ends.size
        return replace(event.ends, places=places)

    def _stretches(self, event: Event, ahead: int) -> Floats:
        """Return weights that average over stretches, back from the outcome to the first push."""
        between = max(ahead + self.length - 1, 0)
        span = max(between + event.course.shape[1], self.length)
        width = self.length * -(-span // (self.length * MOST_STRETCHES))
        affordable = event.groups.sum(axis=1).min() // (SAMPLES_PER_STRETCH * len(self.series))
        needed = max(-(-(between + event.length) // width), 2)
        count = min(-(-span // width), max(affordable, needed))
        return np.kron(np.eye(count), np.full(width, 1 / width))

    def paths(
        self, pushes: Pushes, solver: Solver, sample: Sample, instrument: Instrument
    ) -> tuple[list[Solution], Floats]:
        """Return the path through each mediator, given the ``solver`` of their pushes.

        Also return each one's two links at the outcome's time, of shape (cells, 2 mediators, p),
        in standard deviations of the mediator there.
        """
        event, rows, count = pushes.event, solver.projection.design.rows, len(self.series)
        instruments = instrument.values
        line, ends = event.steps.take(rows), self.ends(event, sample.ahead)
        stretches = line.weighing(self._stretches(event, sample.ahead))

        def lagged(waves: Floats) -> Floats:
            values = ends.values(waves[:, :, None] * stretches)
            return event.by_group(values.reshape(len(values), -1, values.shape[-1]))

        mediators = sample.left(lagged(event.steps.waves(self.series[None])))
        x, y, known = sample.treatments, sample.outcome, sample.treatments.shape[1]
        both = np.hstack([instruments, lagged(line.waves(solver.weights))])
        inverse, slopes = two_stage(both, regressors := np.hstack([x, mediators]), y)
        rest = ends.waves(event.by_group(y[:, None] - slopes[:, None] @ regressors))
        reached = two_stage(instruments, x, y)[0] @ instruments @ mediators.mT

        paths, links, shape = [], [], (len(y), known, count, len(stretches), -1)
        for own in np.split(np.arange(mediators.shape[1]), count):
            added = (slopes[:, None, known + own] @ mediators[:, own])[:, 0]
            path = pushes.response(replace(sample, outcome=added), instrument)
            # The mediators' coefficients have errors of their own, which come from their pushes.
            weights = (reached[..., own] @ inverse[:, known + own, known:]).reshape(shape)
            later = line.values(
                np.einsum("crmsg,sf,cgf->rmcf", weights, stretches.conj(), rest, optimize=True)
            )
            parts = [[solver(u)[:, m].influence for m, u in enumerate(each)] for each in later]
            errors = Solution(0, np.inf, np.sum(parts, axis=1).swapaxes(0, 1)).among(rows)
            value = np.where(solver.valid.all(axis=1, keepdims=True), path.value, np.nan)
            paths.append(replace(path, value=value) + errors)
            first = own[np.arange(known) % len(event.groups)]
            # A seasonal mean varies less than the steps by which the series were standardised.
            latest = mediators[:, own[: len(event.groups)]].sum(axis=1)
            spread = np.sqrt(np.vecdot(latest, latest) / sample.known.sum(axis=1).clip(1))[:, None]
            links += [
                reached[:, np.arange(known), first] / spread.clip(np.finfo(float).tiny),
                slopes[:, known + first] * spread,
            ]
        return paths, np.stack(links, axis=1)
