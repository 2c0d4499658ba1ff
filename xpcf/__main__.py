"""Run the command line as ``python -m xpcf``."""

from xpcf.cli import main

main()
