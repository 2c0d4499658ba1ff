"""Grids, cell areas and regions."""
