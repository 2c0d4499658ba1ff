"""The passes over the field: the only code that computes dask graphs of it."""
