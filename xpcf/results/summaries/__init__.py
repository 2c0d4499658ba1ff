"""Summaries that a scientist can read, as text and as HTML."""
