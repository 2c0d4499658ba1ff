"""Run the notebooks, and the Python examples of the README and the manual."""

import re
import shutil
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError

ROOT = Path(__file__).parents[1]
EXAMPLE = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [
    p
    for p in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if "```python" in p.read_text("utf-8")
]
NOTEBOOKS = sorted(ROOT.glob("notebooks/*.ipynb"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_of_a_page_run_in_order(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "data/example", tmp_path / "data/example")
    monkeypatch.chdir(tmp_path)
    names = {}
    for example in EXAMPLE.findall(page.read_text("utf-8")):
        exec(compile(example, page.name, "exec"), names)
    assert "xpcf" in names


def execute(path, folder):
    notebook = nbformat.read(path, as_version=4)
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": folder}}).execute()
    return notebook


def figures(notebook):
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    return sum("image/png" in output.get("data", {}) for output in outputs)


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_runs_and_is_committed_with_its_figures(path, tmp_path, request, monkeypatch):
    if "XPCF_DATA" in path.read_text("utf-8"):
        monkeypatch.setenv("XPCF_DATA", str(request.getfixturevalue("data")))
    monkeypatch.delenv("MPLBACKEND", raising=False)
    assert figures(execute(path, tmp_path)) == figures(nbformat.read(path, as_version=4)) > 0


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_is_committed_without_warnings(path):
    # They would show the paths of the machine that ran it.
    cells = nbformat.read(path, as_version=4).cells
    assert not [o.text for c in cells for o in c.get("outputs", []) if o.get("name") == "stderr"]


def test_without_the_data_a_notebook_says_what_to_get(tmp_path, monkeypatch):
    monkeypatch.delenv("XPCF_DATA", raising=False)
    with pytest.raises(CellExecutionError, match=r"data/README\.md"):
        execute(NOTEBOOKS[1], tmp_path)
