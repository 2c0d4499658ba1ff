"""Everything that knows about labels, calendars, grids and files."""
