"""The docs' code runs, their links lead somewhere, and the reference is complete."""

import ast
import doctest
import importlib
import inspect
import pkgutil
import re
import subprocess
from pathlib import Path

import pytest
from numpydoc.docscrape import NumpyDocString
from processes import ROOT
from sklearn.base import clone
from sklearn.datasets import load_iris
from versions import CAN_IMPORT_SKL2ONNX, SKLEARN_VERSION

import skspw

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PAGES.remove(ROOT / "docs/index.md")  # It holds only the site's navigation.
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)

MODULES = [skspw] + [
    importlib.import_module(f"skspw.{found.name}")
    for found in pkgutil.iter_modules(skspw.__path__)
    if not found.name.startswith("_")
]
PUBLIC = {name: getattr(module, name) for module in MODULES for name in module.__all__}
every_public_name = pytest.mark.parametrize("name", PUBLIC)


IS_AVAILABLE = {
    '"temperature"': SKLEARN_VERSION >= (1, 8),
    "sklearn.callback": SKLEARN_VERSION >= (1, 9),
    "ScoringMonitor": SKLEARN_VERSION >= (1, 10),
    "skl2onnx": CAN_IMPORT_SKL2ONNX,
}
"""Whether the installed scikit-learn can run a block that contains this text."""


@every_page
def test_code_blocks(page, tmp_path, monkeypatch):
    """The blocks of a page run in order, in one namespace."""
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for language, code in BLOCK.findall(page.read_text()):
        assert language in ("python", "sh")
        if not all(IS_AVAILABLE[text] for text in IS_AVAILABLE if text in code):
            continue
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


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda p: p.name)
def test_links(page):
    for target in re.findall(r"\]\((?!http)([^)#]+)", BLOCK.sub("", page.read_text())):
        assert (page.parent / target).exists(), target


def test_docstring_examples():
    names = [found.name for found in pkgutil.walk_packages(skspw.__path__, "skspw.")]
    results = [doctest.testmod(importlib.import_module(name)) for name in names]
    assert sum(result.attempted for result in results) > 20
    assert sum(result.failed for result in results) == 0


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page for page in PAGES[1:] if f"](docs/{page.name})" not in readme] == []


@every_public_name
def test_the_reference_links_to_it(name):
    """`make docs` turns the link into one to its entry, and fails if it has none."""
    source = Path(inspect.getsourcefile(PUBLIC[name])).relative_to(ROOT).as_posix()
    assert f"[`{name}`](../{source})" in (ROOT / "docs/api.md").read_text()


@every_public_name
def test_its_docstring_describes_each_parameter(name):
    parameters = inspect.signature(PUBLIC[name]).parameters
    entries = NumpyDocString(inspect.getdoc(PUBLIC[name]))["Parameters"]
    assert [entry.name for entry in entries] == list(parameters)
    for entry in entries:
        stated = entry.type.partition("default=")[2]
        default = ast.literal_eval(stated) if stated else inspect.Parameter.empty
        assert default == parameters[entry.name].default, entry.name


@pytest.mark.parametrize("name", [n for n in PUBLIC if inspect.isclass(PUBLIC[n])])
def test_the_docstrings_of_its_methods_do_too(name):
    """One that only passes X on needs no list, and nor does one that names them all."""
    for method_name, method in inspect.getmembers(PUBLIC[name], inspect.isroutine):
        is_ours = (getattr(method, "__module__", None) or "").startswith("skspw")
        if not is_ours or method_name.startswith("_") or method_name == "extra_repr":
            continue
        text = inspect.getdoc(method)
        assert text, method_name
        names = [n for n in inspect.signature(method).parameters if n != "self"]
        if entries := NumpyDocString(text)["Parameters"]:
            assert [entry.name.strip("*") for entry in entries] == names, method_name
        else:
            assert set(names) <= {"X", *re.findall(r"\w+", text)}, method_name


@pytest.mark.parametrize(
    "estimator",
    [
        skspw.OvASharedPiecewiseClassifier(),
        skspw.SurrogateLinearClassifier(),
        skspw.LinearClassifierCV(cv=2),
        skspw.AdditiveClassifierCV(cv=2),
        skspw.KernelClassifierCV(cv=2),
        skspw.AdditiveFeatures(),
        skspw.KernelFeatures(),
        skspw.WeightDecayCV(skspw.SurrogateLinearClassifier(), [1], cv=2),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_its_docstring_lists_each_fitted_attribute(estimator):
    model = clone(estimator).fit(*load_iris(return_X_y=True, as_frame=True))
    entries = NumpyDocString(inspect.getdoc(model))["Attributes"]
    listed = {name for entry in entries for name in entry.name.split(", ")}
    fitted = {name for name in dir(model) if re.fullmatch(r"[a-z]\w*_", name)}
    assert listed == fitted - {"to_linear_"}
