"""What the caller chooses: an estimator of the curve, and any of its settings."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Integral, Real

from xpcf.errors import InputError

BANDWIDTHS = ("treatment", "proxy", "outcome", "second_proxy")
PENALTIES = ("treatment", "proxy", "proxy_linear", "index", "interaction", "first_stage", "anchor")
ALLOWED = {
    "bandwidth": (1e-100, 1e100, "a positive, finite number"),
    "regularization": (1e-10, 1e100, "a finite number of at least 1e-10"),
    "anchor": (0.0, 1.0, "a number from 0 to 1"),
}


@dataclass(frozen=True)
class Estimator:
    """One way to estimate a curve.

    Attributes
    ----------
    adjusts : bool
        Whether it uses the proxy and the covariates at all.
    instrument : {"outcome", "second_proxy"} or None
        What tells a bridge function of the noise in the proxy. Without one, the proxy is taken to
        be the confounder.
    two_stage : bool
        Whether a bridge has the two-stage loss, or else the moment loss.
    """

    adjusts: bool = True
    instrument: str | None = None
    two_stage: bool = False

    @property
    def back_door(self) -> bool:
        """Whether it is a regression on the treatment and the proxy."""
        return self.adjusts and self.instrument is None

    @property
    def single_proxy(self) -> bool:
        """Whether it needs an outcome that treatment and confounder all but determine."""
        return self.instrument == "outcome"

    @property
    def two_proxies(self) -> bool:
        """Whether it needs a second proxy."""
        return self.instrument == "second_proxy"


BACK_DOOR, SINGLE_PROXY, UNADJUSTED = "backdoor", "skpv", "unadjusted"
METHODS = {
    BACK_DOOR: Estimator(),
    SINGLE_PROXY: Estimator(instrument="outcome", two_stage=True),
    "spmmr": Estimator(instrument="outcome"),
    "kpv": Estimator(instrument="second_proxy", two_stage=True),
    "pmmr": Estimator(instrument="second_proxy"),
    UNADJUSTED: Estimator(adjusts=False),
}


def named(trait: str) -> str:
    """Spell the methods that have a trait, for a message."""
    return " or ".join(repr(name) for name, each in METHODS.items() if getattr(each, trait))


def choose(method: str, has_second_proxy: bool) -> Estimator:
    """Look a method up, and refuse it if it needs a second proxy and has none."""
    if not isinstance(method, str) or method not in METHODS:
        raise InputError(f"method={method!r} is not known; choose from {', '.join(METHODS)}.")
    if METHODS[method].two_proxies and not has_second_proxy:
        raise InputError(
            f"method={method!r} needs a second proxy: pass a variable, a series or a box as "
            f"second_proxy=, or use {named('single_proxy')}, which need one proxy."
        )
    return METHODS[method]


@dataclass(frozen=True, kw_only=True)
class Tuning:
    """Settings to fix; the rest are tuned. A method ignores those it has no use for.

    Attributes
    ----------
    bandwidth : mapping
        Standard deviations of the Gaussian kernels, each in its variable's own units, for any of
        ``"treatment"``, ``"proxy"``, ``"outcome"`` and ``"second_proxy"``.
    regularization : mapping
        Ridge penalties on a mean squared error, without units, for the ``"treatment"``,
        ``"proxy"``, ``"proxy_linear"``, ``"index"`` and ``"interaction"`` terms of the model
        and for the ``"first_stage"``. ``"anchor"`` runs from 0, the exact bridge function, to 1,
        the plain regression on the proxy.
    tolerance : float
        Largest error allowed in an entry of a kernel matrix, whose diagonal is 1.
    max_rank : int
        Most features for one kernel. It takes precedence over ``tolerance``.
    """

    bandwidth: Mapping[str, float] = field(default_factory=dict)
    regularization: Mapping[str, float] = field(default_factory=dict)
    tolerance: float = 1e-5
    max_rank: int = 300

    def __post_init__(self) -> None:
        _check_overrides("bandwidth", self.bandwidth, BANDWIDTHS)
        _check_overrides("regularization", self.regularization, PENALTIES)
        if not (isinstance(self.tolerance, Real) and 1e-12 <= float(self.tolerance) <= 0.1):
            raise InputError(f"tolerance is {self.tolerance!r}; give a number from 1e-12 to 0.1.")
        if not (isinstance(self.max_rank, Integral) and int(self.max_rank) >= 3):
            raise InputError(f"max_rank is {self.max_rank!r}; give an integer of at least 3.")


def _check_overrides(keyword: str, given: Mapping[str, float], names: tuple[str, ...]) -> None:
    if not isinstance(given, Mapping):
        raise InputError(
            f"{keyword} is {given!r}; give a mapping such as {keyword}={{'treatment': 0.5}}."
        )
    for name, value in given.items():
        if name not in names:
            raise InputError(f"{keyword} has no entry {name!r}; choose from {', '.join(names)}.")
        low, high, wanted = ALLOWED[name if name == "anchor" else keyword]
        if not (isinstance(value, Real) and low <= float(value) <= high):
            raise InputError(
                f"{keyword}[{name!r}] is {value!r}; give {wanted}, or omit it to have it tuned."
            )


AUTOMATIC = Tuning()
