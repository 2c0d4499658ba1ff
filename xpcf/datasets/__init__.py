"""Simulators with the truth attached, and a real example that needs no download."""

from xpcf.datasets.simulated import poster_curve, simulate_grid, simulate_paper, simulate_poster

__all__ = ["poster_curve", "simulate_grid", "simulate_paper", "simulate_poster"]
