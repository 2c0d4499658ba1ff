"""The site's settings. From the repository's root: ``sphinx-build -W -c docs . site``."""

from importlib import metadata

project = "xpcf"
author = copyright = "The xpcf developers"
release = metadata.version("xpcf")

extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]

# The source is the whole repository, so that a relative link works there and on the site alike.
include_patterns = [
    "index.md",
    "CHANGELOG.md",
    "xpcf/references.md",
    "data/README.md",
    "docs/*.md",
    "notebooks/*.ipynb",
]
exclude_patterns = [".*"]  # Spares a walk through the virtual environment.
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
# Notebooks are shown as committed: some need data that the repository lacks. The tests run them.
nb_execution_mode = "off"

default_role = "py:obj"
autodoc_default_options = {"members": True, "inherited-members": True}
autodoc_member_order = "groupwise"
autodoc_typehints = "none"
napoleon_use_param = napoleon_use_rtype = False

html_theme = "sphinx_book_theme"
html_title = "xpcf"
