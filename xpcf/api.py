"""The public functions and the results that they return."""

from xpcf.doors.fit_result import FitResult
from xpcf.doors.functions import dose_response, fit, open_result, response
from xpcf.doors.proxies import Proxies
from xpcf.results.curve import CurveResult
from xpcf.results.response import ResponseResult

__all__ = [
    "CurveResult",
    "FitResult",
    "Proxies",
    "ResponseResult",
    "dose_response",
    "fit",
    "open_result",
    "response",
]
