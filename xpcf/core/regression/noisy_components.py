"""Noise in the components leaves part of a driver unadjusted. Below a gap it can be measured."""

from dataclasses import dataclass

import numpy as np

from xpcf.core.arrays import Bools, Floats, residual
from xpcf.core.regression.blocks import Block
from xpcf.core.regression.dynamics import Dynamics
from xpcf.core.regression.samples import Samples
from xpcf.core.spectrum import Spectrum

# A component of which the other controls leave less than this share of the variance repeats them.
REPEATED = 1e-10


@dataclass(frozen=True)
class NoisyComponents:
    """The controls whose noise is corrected for, as in errors-in-variables regression.

    Attributes
    ----------
    spectrum : Spectrum
    earlier : list of Block
        Earlier components, which are as noisy as the present ones.
    others : Dynamics
        The blocks that are taken to be exact.
    """

    spectrum: Spectrum
    earlier: list[Block]
    others: Dynamics

    @classmethod
    def of(cls, spectrum: Spectrum, dynamics: Dynamics) -> "NoisyComponents":
        """Sort the blocks. Without a gap, none has noise that is known."""
        noisy = [b for b in dynamics.blocks if b.is_past and b.of_components and spectrum.gap]
        others = [b for b in dynamics.blocks if not any(b is each for each in noisy)]
        return cls(spectrum, noisy, Dynamics(others))

    def columns(self, rank: int) -> list[Floats]:
        """Return the earlier components, and then ``rank`` present ones."""
        return [*(block.columns for block in self.earlier), self.spectrum.vectors[:, :rank]]

    def shares(self, rank: int) -> Floats:
        """Return the share of each of the `columns` that is noise; 0 below the gap."""
        share = np.append(self.spectrum.noise_share, np.zeros(len(self.spectrum)))
        return np.concatenate([share[:size] for size in (*(b.size for b in self.earlier), rank)])

    def exact(self, samples: Samples, rows: Bools) -> Samples:
        """Keep some ``rows`` of ``samples``, and add the blocks that are taken to be exact."""
        return samples.given(self.others.columns(len(rows)), rows)

    def within(self, basis: Floats, samples: Samples, rows: Bools, rank: int) -> Floats | None:
        """Return ``R`` such that the noise adds ``R @ R.T`` to the products of all the controls.

        Their orthonormal ``basis`` is on some ``rows`` of ``samples``, which have no blocks yet.
        """
        if not (self.spectrum.gap and rank):
            return None
        exact = self.exact(samples, rows)
        columns = exact.absorbed.remove(np.hstack(self.columns(rank))[rows])
        left = residual(columns, exact.controls)
        # A covariate may repeat a component.
        inverse = np.linalg.pinv(left.T @ left, REPEATED, hermitian=True)
        return basis.T @ left @ inverse * np.sqrt(self.shares(rank) * rows.mean())
