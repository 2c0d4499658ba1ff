"""Climate index files: text tables in their usual layouts, and one-dimensional netCDF."""
