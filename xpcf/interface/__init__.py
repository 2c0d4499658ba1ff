"""All that a user calls to start an analysis, with its keywords spelt out."""
