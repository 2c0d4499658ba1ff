"""The analyses. Each turns a study, a proxy and some options into a result."""
