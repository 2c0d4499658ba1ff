"""What the benchmark scripts share: parallel, resumable draws, and Markdown tables."""

import json
import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

WORK = Path(__file__).parent / "work"
os.environ.setdefault("XPCF_DATA", str(Path(__file__).resolve().parents[2] / "shared" / "data"))


def run(
    draw: Callable[..., dict[str, Any]],
    jobs: Sequence[tuple[Any, ...]],
    log: Path,
    workers: int,
    resume: bool,
) -> pd.DataFrame:
    """Call ``draw`` on each job through dask. To resume is to skip the jobs already in ``log``."""
    # Imported here, so that it does not weigh on the benchmarks of memory.
    from distributed import Client, as_completed

    log.parent.mkdir(parents=True, exist_ok=True)
    if not resume:
        log.unlink(missing_ok=True)
    lines = log.read_text().splitlines() if log.exists() else []
    # A run that was killed may leave half a line.
    done = {
        tuple(row["job"]): row for row in (json.loads(s) for s in lines if s.endswith('"end": 1}'))
    }
    if todo := [job for job in jobs if job not in done]:
        cluster = {
            "n_workers": workers,
            "threads_per_worker": 1,
            "dashboard_address": "127.0.0.1:0",
        }
        with Client(**cluster) as client, log.open("a") as file:
            futures = {client.submit(draw, *job, priority=-i): job for i, job in enumerate(todo)}
            for future, row in as_completed(futures, with_results=True):
                done[futures[future]] = row = {"job": futures[future], **row, "end": 1}
                print(f"\n{json.dumps(row, default=float)}", end="", file=file, flush=True)
    return pd.DataFrame([done[job] for job in jobs])


def cores() -> int:
    """Return the default number of workers."""
    return os.cpu_count() or 1


def table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Print a Markdown table."""
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |")
    print(flush=True)
