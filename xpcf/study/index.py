"""Which member of an ensemble, and which period, each sample belongs to."""

from dataclasses import dataclass

import numpy as np

from xpcf.core.arrays import Ints
from xpcf.core.regression.autoregression import HORIZON


@dataclass(frozen=True)
class SampleIndex:
    """Samples in order of member and then of time. A single record is member 0.

    Attributes
    ----------
    member : ndarray of int
    period : ndarray of int
        Consecutive periods differ by 1.
    """

    member: Ints
    period: Ints

    @property
    def steps(self) -> Ints:
        """Increasing positions, with members too far apart for any memory to cross."""
        return self.period + self.member * (np.ptp(self.period) + HORIZON)

    @property
    def breaks(self) -> int:
        """How often a member's record skips some periods."""
        return int(np.count_nonzero((np.diff(self.period) > 1) & (np.diff(self.member) == 0)))
