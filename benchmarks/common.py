"""What the benchmark scripts share: parallel, resumable draws, and Markdown tables."""

import argparse
import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import dask
import pandas as pd
from threadpoolctl import threadpool_limits

# What makes one draw, the arguments of each, and what tables them.
Plan = tuple[
    Callable[..., dict[str, Any]], Iterable[tuple[Any, ...]], Callable[[pd.DataFrame], None]
]
WORK = Path(__file__).parent / "work"
os.environ.setdefault("XPCF_DATA", str(Path(__file__).resolve().parents[2] / "shared" / "data"))


def arguments(description: str | None, parts: list[str]) -> tuple[argparse.Namespace, range]:
    """Parse the options of a script that makes many draws, and return them with the seeds."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("parts", nargs="*", default=parts, help=f"any of {', '.join(parts)}")
    parser.add_argument("--draws", type=int, default=300)
    parser.add_argument("--first-seed", type=int, default=10_000)
    parser.add_argument("--workers", type=int, default=cores())
    parser.add_argument("--resume", action="store_true", help="keep the draws of an earlier run")
    args = parser.parse_args()
    return args, range(args.first_seed, args.first_seed + args.draws)


def each(cases: Iterable[tuple[Any, ...]], seeds: range) -> list[tuple[Any, ...]]:
    """Return a job for each case and seed."""
    return [(*case, seed) for case in cases for seed in seeds]


def run(
    draw: Callable[..., dict[str, Any]],
    jobs: Sequence[tuple[Any, ...]],
    log: Path,
    workers: int,
    resume: bool,
) -> pd.DataFrame:
    """Call ``draw`` on each job, in parallel. To resume is to skip the jobs already in ``log``."""
    log.parent.mkdir(parents=True, exist_ok=True)
    if not resume:
        log.unlink(missing_ok=True)
    lines = log.read_text().splitlines() if log.exists() else []
    # A run that was killed may leave half a line.
    done = {
        tuple(row["job"]): row for row in (json.loads(s) for s in lines if s.endswith('"end": 1}'))
    }
    if todo := [job for job in jobs if job not in done]:
        pool = ProcessPoolExecutor(workers, get_context("spawn"), initializer=_one_thread)
        with pool, log.open("a") as file:
            for job, row in zip(todo, pool.map(draw, *zip(*todo, strict=True)), strict=True):
                done[job] = row = {"job": job, **row, "end": 1}
                print(f"\n{json.dumps(row, default=float)}", end="", file=file, flush=True)
    return pd.DataFrame([done[job] for job in jobs])


def run_parts(
    script: str, args: argparse.Namespace, plans: Mapping[str, Plan], **others: Callable[[], None]
) -> None:
    """Draw and report each part that was asked for. The ``others`` make no draws."""
    for part in args.parts:
        if part in others:
            others[part]()
        else:
            draw, jobs, report = plans[part]
            log = WORK / f"{script}_{part}.jsonl"
            report(run(draw, list(jobs), log, args.workers, args.resume))


def in_child(script: str, *words: object) -> str:
    """Run a script with ``--child`` in a fresh process, and return what it prints."""
    command = [sys.executable, script, "--child", *map(str, words)]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def _one_thread() -> None:
    dask.config.set(scheduler="synchronous")
    threadpool_limits(1)


def cores() -> int:
    """Return the default number of workers."""
    return os.cpu_count() or 1


def table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Print a Markdown table."""
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |")
    print(flush=True)
