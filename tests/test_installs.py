"""The two installs of docs/deployment.md, as it prints them, in fresh environments."""

import os
import re
import shutil
import subprocess
import venv
from importlib.metadata import version

import pytest
from processes import ROOT
from serving import check_serving, stored_models

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        not os.environ.get("TORCH_CPU_INDEX"),
        reason="needs a package index, and TORCH_CPU_INDEX for torch's CPU build",
    ),
]
SOURCES = ["pyproject.toml", "requirements-serve.txt", "README.md", "LICENSE"]


def install(marker, folder):
    """Run the page's commands that have `marker`, and return the new interpreter."""
    page = (ROOT / "docs/deployment.md").read_text()
    (script,) = (b for b in re.findall(r"```sh\n(.*?)```", page, re.S) if marker in b)
    clone, environment = folder / "clone", folder / "environment"
    # pip builds in the folder that it is given.
    ignore = shutil.ignore_patterns("__pycache__")
    shutil.copytree(ROOT / "skspw", clone / "skspw", ignore=ignore)
    for name in SOURCES:
        shutil.copy(ROOT / name, clone)
    venv.create(environment, with_pip=True, symlinks=True)

    # Stored pipelines need this scikit-learn, and a mistake must not fetch CUDA.
    torch = version("torch").partition("+")[0]
    pins = folder / "pins.txt"
    pins.write_text(f"scikit-learn=={version('scikit-learn')}\ntorch=={torch}+cpu\n")
    variables = os.environ | {
        "PATH": f"{environment / 'bin'}{os.pathsep}{os.environ['PATH']}",
        "PIP_CONSTRAINT": str(pins),
        "PYTHONPATH": "",
    }
    subprocess.run(["sh", "-euc", script], cwd=clone, env=variables, check=True)
    return environment / "bin/python"


def output_of(python, *args):
    command = [python, "-I", *args]  # -I keeps this clone off its path.
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def packages_of(python):
    lines = output_of(python, "-m", "pip", "list", "--format=freeze").splitlines()
    return dict(line.lower().split("==") for line in lines)


def test_the_serving_install(tmp_path):
    python = install("--no-deps", tmp_path)
    packages = packages_of(python)
    assert "skspw" in packages
    assert not {"torch", "numba", "llvmlite"} & packages.keys()
    check_serving(python, stored_models(), tmp_path, PYTHONPATH="")


def test_the_install_on_torchs_cpu_build(tmp_path):
    python = install("TORCH_CPU_INDEX", tmp_path)
    packages = packages_of(python)
    assert packages["torch"].endswith("+cpu")
    assert [name for name in packages if re.match("nvidia|cuda|triton", name)] == []
    assert "No broken requirements" in output_of(python, "-m", "pip", "check")
    # A fall back from numba to torch is a RuntimeWarning.
    code = (
        "from skspw import OvASharedPiecewiseClassifier, datasets\n"
        "X, y = datasets.load_letter(return_X_y=True)\n"
        "print(OvASharedPiecewiseClassifier('hinge').fit(X, y).score(X, y))"
    )
    assert float(output_of(python, "-W", "error::RuntimeWarning", "-c", code)) > 0.78
