"""The recipes, the notebooks and the code in the docs all run."""

import re
import runpy
from dataclasses import fields
from pathlib import Path

import nbformat
import pytest
from matplotlib import pyplot
from nbclient import NotebookClient

import jaxboost as jb
from jaxboost.settings import DEFAULTS, Settings

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def each(paths):
    return pytest.mark.parametrize("path", sorted(paths), ids=lambda path: path.name)


@each(ROOT.glob("losses/*.py"))
def test_a_recipe_beats_its_baseline(path):
    results = runpy.run_path(str(path))
    assert results["ours"] < 0.9 * results["baseline"]


@each(ROOT.glob("notebooks/*.ipynb"))
def test_a_notebook_runs(path):
    """Each notebook asserts the claims that its prose makes."""
    notebook = NotebookClient(nbformat.read(path, as_version=4), timeout=300).execute()
    assert any("image/png" in output.get("data", ()) for cell in notebook.cells for output in cell.get("outputs", ()))


@each(page for page in PAGES if "```python" in page.read_text())
def test_the_code_on_a_page_runs(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pyplot.switch_backend("agg")
    namespace = {}
    for block in re.findall(r"```python\n(.*?)```", path.read_text(), re.DOTALL):
        exec(compile(block, path.name, "exec"), namespace)
    pyplot.close("all")
    assert namespace["jb"] is jb


@each(PAGES)
def test_links_lead_somewhere(path):
    for target in re.findall(r"\]\((?!http)([^)#]+)", path.read_text()):
        assert (path.parent / target).exists(), target


def test_the_settings_page_matches_their_declaration():
    page = (ROOT / "docs" / "settings.md").read_text()
    for setting in fields(Settings):
        default, words = repr(DEFAULTS[setting.name]).replace("'", '"'), setting.metadata["range"].words
        words += ' or "auto"' * setting.metadata["is_chosen"]
        assert f"| `{setting.name}` | `{default}` | {words} | {setting.metadata['meaning']} |" in page


def test_every_public_name_is_documented():
    text = "".join(page.read_text() for page in PAGES)
    assert [name for name in jb.__all__ if f"jb.{name}" not in text] == []
    assert [name for name in jb.losses.__all__ if f"`{name}(" not in text] == []
