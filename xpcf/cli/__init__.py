"""The command line."""

from xpcf.cli.commands import main

__all__ = ["main"]
