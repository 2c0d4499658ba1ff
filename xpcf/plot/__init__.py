"""Figures from plain xarray objects. Matplotlib and cartopy load when the first one is drawn."""
