"""Simulators with the truth attached, and real examples."""

from xpcf.datasets.examples import data_folder, load_enso, load_height, load_summer_nao
from xpcf.datasets.simulated import (
    poster_curve,
    simulate_ensemble,
    simulate_grid,
    simulate_paper,
    simulate_poster,
)

__all__ = [
    "data_folder",
    "load_enso",
    "load_height",
    "load_summer_nao",
    "poster_curve",
    "simulate_ensemble",
    "simulate_grid",
    "simulate_paper",
    "simulate_poster",
]
