"""The estimators of a curve, and what the rest of the package must know of each."""

from dataclasses import dataclass

from xpcf.errors import InputError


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
