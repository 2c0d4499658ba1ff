"""Climate index files: text tables in their usual layouts, and one-dimensional netCDF."""

from xpcf.inputs.series_files.reader import read_series

__all__ = ["read_series"]
