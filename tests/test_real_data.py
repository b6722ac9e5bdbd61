"""The examples' downloads, with local stand-ins for their sources."""

import importlib
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from processes import ROOT

MEMBER = "Sensorless_drive_diagnosis.txt"


@pytest.fixture
def real_data(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")
    monkeypatch.setenv("SCIKIT_LEARN_DATA", str(tmp_path / "home"))
    return importlib.import_module("real_data")


@pytest.fixture
def archive(real_data, tmp_path, monkeypatch):
    """The path that stands for UCI's address. It is to hold 33 rows."""
    path = tmp_path / "sensorless.zip"
    small = real_data.SOURCES["sensorless"]._replace(shape=(33, 48), sizes=(19, 7, 7))
    monkeypatch.setitem(real_data.SOURCES, "sensorless", small)
    monkeypatch.setattr(real_data, "SENSORLESS_URL", f"file://localhost{path}")
    return path


def write(archive, text, member=MEMBER):
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as file:
        file.writestr(member, text)


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_sensorless_is_read_from_ucis_format_and_kept(real_data, archive, newline):
    """As in UCI's file, the rows come class by class, and the classes start at 1."""
    random = np.random.default_rng(0)
    X = random.integers(-9999, 9999, (33, 48)) / 10.0 ** random.integers(11, size=48)
    X[:, 0], y = np.arange(33), np.arange(33) // 3
    lines = (" ".join(f"{value:.5g}" for value in row) for row in np.c_[X, y + 1])
    write(archive, newline.join(lines) + newline)

    split = real_data.load("sensorless", None, standardise=False)
    assert [len(part.y) for part in split] == [19, 7, 7]
    assert len(set(split.test.y)) > 3
    X_read, y_read = map(np.concatenate, zip(*split, strict=True))
    order = X_read[:, 0].argsort()
    assert_array_equal(X_read[order], X)
    assert_array_equal(y_read[order], y)

    archive.unlink()
    again = real_data.load("sensorless", None, standardise=False)
    assert_array_equal(again.test.X, split.test.X)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: path.write_text("<html>"), "sensorless.zip is not UCI's"),
        (lambda path: write(path, "1 2", "other.txt"), MEMBER),
        (lambda path: write(path, "1 2 3\n1 2"), "number of columns"),
        (lambda path: write(path, "0.5 " * 48 + "1"), r"shape \(1, 48\)"),
    ],
    ids=["no archive", "no member", "cut line", "too few rows"],
)
def test_a_damaged_sensorless_is_missing(real_data, archive, damage, message):
    damage(archive)
    with pytest.raises(real_data.MissingData, match=f"Sensorless is .*{message}"):
        real_data.load("sensorless", None, standardise=False)


@pytest.mark.parametrize(
    "name", ["pendigits", "usps", "mnist", "cifar10", "satimage", "shuttle", "vehicle"]
)
def test_openml_is_asked_for_a_version_and_checked(real_data, name, monkeypatch):
    versions = []

    def fetch_another_set(name, *, version="active", **options):
        versions.append(version)
        return np.zeros((5, 2)), np.arange(5)

    monkeypatch.setattr(real_data, "fetch_openml", fetch_another_set)
    with pytest.raises(real_data.MissingData, match=r"has shape \(5, 2\)"):
        real_data.load(name, None, standardise=False)
    assert [type(version) for version in versions] == [int]


def test_letter_needs_no_download_and_keeps_its_test_rows(real_data):
    X, y = real_data.load_letter(return_X_y=True)
    split = real_data.load("letter", None, standardise=False)
    assert_array_equal(split.test.X, X[15000:])
    assert_array_equal(np.unique(y)[split.test.y], y[15000:])
