"""The scripts under examples/ run, and show what the docs say that they show."""

import json
import re
import runpy

import matplotlib
import numpy as np
import pytest
from models import blobs
from processes import ROOT, run

EXAMPLES = ROOT / "examples"


@pytest.fixture
def example(tmp_path, monkeypatch):
    def variables_of(name):
        monkeypatch.syspath_prepend((EXAMPLES / name).parent)
        return runpy.run_path(str(EXAMPLES / name))

    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)
    return variables_of


def test_letter(example, capsys):
    example("letter.py")
    accuracies = re.findall(r"test accuracy (\S+)", capsys.readouterr().out)
    best, hinge, logistic, svm, exported = map(float, accuracies)
    assert exported == best > hinge > logistic + 0.01 > svm


@pytest.mark.slow
def test_search_display(example, tmp_path):
    assert len(example("search_display.py")["display"].errorbars_) == 4
    assert (tmp_path / "search.png").exists()


def test_known_features(example):
    found = example("known_features.py")
    weights, X = found["weights"], found["X_test"]
    assert weights.filter(regex="age|job_").all()
    assert not weights.filter(like="region_").any()
    assert weights.debt > 0 > weights.income
    assert "skspw" not in type(found["served"][-1]).__module__
    expected = found["search"].predict_proba(X)
    np.testing.assert_allclose(found["served"].predict_proba(X), expected)


def test_scorecard(example, tmp_path):
    found = example("scorecard.py")
    debt = found["scorecard"].query("term == 'debt'")
    assert debt.points.is_monotonic_increasing
    assert "region" not in found["reasons"]
    served = found["served"].predict_proba(found["X_test"])[:, 1]
    np.testing.assert_allclose(served, found["risks"], atol=1e-6)
    assert (tmp_path / "scorecard.png").exists()


def test_torch_loop(example):
    assert example("torch_loop.py")["accuracy"] > 0.88


def test_skorch_search(example):
    assert example("skorch_search.py")["results"]["mean_test_score"].min() > 0.85


def test_figure_1(example, tmp_path):
    accuracies = example("paper/figure1.py")["accuracies"]
    assert accuracies["shared logistic"] > 0.985 > accuracies["OvA logistic"] + 0.02
    assert (tmp_path / "figure1.png").exists()


@pytest.mark.slow
def test_figure_3(example):
    for (_, name), curve in example("paper/figure3.py")["curves"].items():
        assert (curve[-1] > 0.97) != name.startswith("OvA")


def test_psi(example):
    verdicts = example("consistency/psi.py")["verdicts"]
    assert [name for name in verdicts if not verdicts[name]] == ["perceptron"]


@pytest.mark.slow
def test_kernel_regret(example):
    linear, additive, kernel = example("consistency/kernel_regret.py")["regrets"][-1].T
    assert 5 * kernel.mean() < additive.mean() < linear.mean()


def test_surrogate_gap(example):
    extra = example("consistency/surrogate_gap.py")["extra"]
    assert all(min(counts) >= 0 < max(counts) for counts in extra.values())


def test_srm(example):
    assert example("consistency/srm.py")["chosen"] == 2


def test_abandoned_classes(example):
    counts = example("consistency/abandoned_classes.py")["counts"]
    assert counts["shared hinge"][0] < 35 < 50 == counts["multinomial"][0]
    assert counts["shared hinge"][-1] == 50


@pytest.fixture
def folder(tmp_path):
    """Small made-up data, stored under the name of one real set."""
    parts = zip(*(np.split(array, 3) for array in blobs(300)), strict=True)
    arrays = {}
    for name, (X, y) in zip(["train", "val", "test"], parts, strict=True):
        arrays |= {f"X_{name}": X, f"y_{name}": y}
    np.savez(tmp_path / "pendigits.npz", **arrays)
    return tmp_path


def test_table_2_resumes_and_reports_a_missing_set(folder):
    command = [EXAMPLES / "paper/table2.py", "--data", ".", "--parts", "recipe"]
    cell = {"val": 1, "test": 0.1234, "n_test": 9, "decay": 1}
    saved = folder / "results/table2/files/pendigits/recipe/multinomial.json"
    saved.parent.mkdir(parents=True)
    saved.write_text(json.dumps(cell | {"converged": True, "capped": False}))
    output = run(*command, "--sets", "pendigits", "sensorless", cwd=folder)
    assert "| Digits | 12.34 (89.85) |" in output
    assert "| Sensorless | missing (82.66) |" in output
    assert len(list(saved.parent.glob("*.json"))) == 6


@pytest.mark.slow
def test_speed_holds_every_solver_to_the_same_objective(folder):
    command = [EXAMPLES / "benchmarks/speed.py", "--data", ".", "--sets", "pendigits"]
    output = run(*command, "--only", "multinomial", cwd=folder)
    (row,) = (line for line in output.splitlines() if "Digits" in line)
    _, _, _, excess, peer, *_ = row.split("|")
    assert 0 <= float(excess.strip(" %")) <= 0.1
    assert "tol=" in peer


def test_the_ablation_switches_mechanisms_off(example, monkeypatch, capsys, tmp_path):
    options = ["--seeds", "12", "17", "--only", "L-BFGS", "--cache", str(tmp_path)]
    monkeypatch.setattr("sys.argv", ["-", *options])
    variables = example("benchmarks/ablation.py")
    for mechanism in variables["MECHANISMS"].values():
        with mechanism.switched_off():  # It raises if a name has gone.
            pass
    variables["main"]()
    rows = re.findall(r"^\| (\S+: .*?) \| (\d+) \|", capsys.readouterr().out, re.M)
    assert [title for title, _ in rows] == [
        t for t in variables["MECHANISMS"] if "L-BFGS" in t
    ]
    assert any(int(n_changed) for _, n_changed in rows)


def test_predictions_match_the_benchmark_s_own_optimum(
    example, tmp_path, monkeypatch, capsys
):
    X, y = blobs(2500)
    (tmp_path / "panel").mkdir()
    flags = np.zeros(X.shape[1], bool)
    np.savez(tmp_path / "panel/blobs.npz", X=X, y=y, kind="table", categorical=flags)
    monkeypatch.setattr(
        "sys.argv", ["-", "--data", ".", "--only", "smooth", "--decays", "1e3", "1"]
    )
    example("benchmarks/predictions.py")["main"]()
    # Five losses, two weightings, two decays and two solvers; no miss and no warning.
    assert "| blobs | 40 | 0 | 0 | 0 |" in capsys.readouterr().out
