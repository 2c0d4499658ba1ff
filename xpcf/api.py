"""The public functions and the results that they return."""

from xpcf.curves import dose_response
from xpcf.linear import fit
from xpcf.results.curve import CurveResult
from xpcf.results.fit import FitResult
from xpcf.reusable import Proxies, open_result

__all__ = ["CurveResult", "FitResult", "Proxies", "dose_response", "fit", "open_result"]
