"""Keep the threads of BLAS from fighting over the same cores.

The wheels of NumPy and SciPy each bring a BLAS, whose threads spin for a while after every call.
Work that goes to and fro between the two runs three times faster if SciPy's has one thread.
"""

import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from enum import IntEnum
from functools import cache
from pathlib import Path
from typing import Any

import scipy.linalg
from threadpoolctl import ThreadpoolController


class Threads(IntEnum):
    """Which BLAS keeps its threads. Where callers overlap, the last of these holds."""

    #: For the statistics.
    NUMPY = 1
    #: For one long call of SciPy among them.
    BOTH = 2
    #: While threads of our own use the cores.
    NEITHER = 3


class _Limit:
    """Most builds have one limit for the whole process, so all callers share it."""

    def __init__(self) -> None:
        self._lock, self._wanted = threading.Lock(), list[Threads]()
        # Only the thread that set the limit can lift it, and any caller may be the last.
        self._owner = ThreadPoolExecutor(1)
        self._limiter: Any = None

    @contextmanager
    def __call__(self, threads: Threads) -> Iterator[None]:
        with self._lock:
            self._wanted.append(threads)
            self._owner.submit(self._apply).result()
        try:
            yield
        finally:
            with self._lock:
                self._wanted.remove(threads)
                self._owner.submit(self._apply).result()
                if not self._wanted:
                    self._owner.shutdown()
                    self._owner = ThreadPoolExecutor(1)

    def _apply(self) -> None:
        if self._limiter:
            self._limiter.restore_original_limits()
        self._limiter = limit_blas(max(self._wanted, default=Threads.BOTH))


#: Holds a limit, as a context or as a decorator.
blas_threads = _Limit()


def limit_blas(threads: Threads) -> Any:
    """Set the limit. In OpenMP builds and MKL, it holds only for the thread that calls this."""
    return _limited(threads).limit(limits=1)


@cache
def _limited(threads: Threads) -> ThreadpoolController:
    found = ThreadpoolController().select(user_api="blas")
    if threads is Threads.NEITHER:
        return found
    paths = [each.filepath for each in found.lib_controllers] * (threads is Threads.NUMPY)
    home = str(Path(scipy.__file__).resolve().parent)
    return found.select(filepath=[path for path in paths if path.startswith(home)])
