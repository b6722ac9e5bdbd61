"""Every code block and docstring example runs, and every link leads somewhere."""

import doctest
import importlib
import pkgutil
import re
import subprocess

import pytest
from processes import ROOT
from sklearn.calibration import CalibratedClassifierCV

import skspw

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@every_page
def test_code_blocks(page, tmp_path, monkeypatch):
    """The blocks of a page run in order, in one namespace."""
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for language, code in BLOCK.findall(page.read_text()):
        assert language in ("python", "sh")
        if (
            "temperature" in code
            and "temperature" not in CalibratedClassifierCV.__doc__
        ):
            pytest.skip("scikit-learn < 1.8")
        if language == "python":
            exec(compile(code, page.name, "exec"), namespace)
            continue
        for line in code.splitlines():
            check_command(line.partition("#")[0].split())


def check_command(words):
    """None is run: they install packages, or run this suite or a benchmark."""
    if not words:
        return
    assert words[0] in ("make", "pip", "python")
    if words[0] == "make":
        subprocess.run([*words, "--dry-run"], cwd=ROOT, check=True)
    for word in words:
        assert not word.endswith((".py", ".txt")) or (ROOT / word).exists(), word


@every_page
def test_links(page):
    for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
        assert (page.parent / target).exists(), target


def test_docstring_examples():
    names = [found.name for found in pkgutil.walk_packages(skspw.__path__, "skspw.")]
    results = [doctest.testmod(importlib.import_module(name)) for name in names]
    assert sum(result.attempted for result in results) > 20
    assert sum(result.failed for result in results) == 0


def test_the_reference_names_everything_public():
    reference = (ROOT / "docs/api.md").read_text()
    modules = ["skspw", "skspw.datasets", "skspw.nn", "skspw.theory"]
    names = [n for module in modules for n in importlib.import_module(module).__all__]
    names += skspw.SurrogateLinearClassifier().get_params()
    assert [name for name in names if f"`{name}" not in reference] == []
