"""A problem that is too large for the memory that is left gets a clear refusal."""

import sys

import numpy as np
import pytest
import torch
from processes import run_code

from skspw._problem import memory as capacity

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits")

GIB = 2**30
V1 = ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_")
V2 = ("memory.max", "memory.current", "")


def cgroup(path, version, limit, used, page_cache=0):
    limit_file, usage_file, prefix = version
    unlimited = "max" if version is V2 else 2**63 - 4096
    path = path.replace("groups", "groups/memory") if version is V1 else path
    half = page_cache * GIB // 2
    return {
        f"{path}/{limit_file}": limit * GIB if limit else unlimited,
        f"{path}/{usage_file}": used * GIB,
        f"{path}/memory.stat": (
            f"shmem {GIB}\n{prefix}active_file {half}\n{prefix}inactive_file {half}\n"
        ),
    }


def membership(version, path):
    line = f"0::{path}" if version is V2 else f"4:cpu,memory:{path}\n3:pids:/\n0::/"
    return {"self/cgroup": line}


def assert_one_gib_is_left(files, tmp_path, monkeypatch):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(str(text))
    monkeypatch.setattr(capacity, "_PROC", tmp_path)
    monkeypatch.setattr(capacity, "_CGROUPS", tmp_path / "groups")
    capacity.check_capacity(2**20 - 1, 128, n_copies=0.99)
    with pytest.raises(ValueError, match=r"128 classes.*1\.01 GiB.*1\.00 GiB left"):
        capacity.check_capacity(2**20 - 1, 128, n_copies=1.01)


@pytest.mark.parametrize("version", [V1, V2], ids=["v1", "v2"])
@pytest.mark.parametrize("limited", ["own", "parent", "container"])
def test_cgroups(limited, version, tmp_path, monkeypatch):
    tight = {"version": version, "limit": 8, "used": 8, "page_cache": 1}
    loose = {"version": version, "limit": None, "used": 3}
    files = {
        "own": membership(version, "/jobs/7")
        | cgroup("groups/jobs", **loose)
        | cgroup("groups/jobs/7", **tight)
        | cgroup("groups/jobs/8", version, limit=1, used=1),
        "parent": membership(version, "/jobs/7")
        | cgroup("groups/jobs", **tight)
        | cgroup("groups/jobs/7", version, limit=6, used=3),
        "container": membership(version, "/docker/a") | cgroup("groups", **tight),
    }
    assert_one_gib_is_left(files[limited], tmp_path, monkeypatch)


def test_memory_that_other_processes_hold(tmp_path, monkeypatch):
    meminfo = "MemFree: 1 kB\nMemAvailable:  786432 kB\nSwapFree: 262144 kB\n"
    assert_one_gib_is_left({"meminfo": meminfo}, tmp_path, monkeypatch)


def test_a_wide_fit_with_one_gib_left_under_an_rlimit():
    code = r"""
        import re, resource
        import numpy as np
        from scipy import sparse
        from skspw import SurrogateLinearClassifier

        X, ids = sparse.eye_array(500, 2**20, format="csr"), np.arange(500)
        model = SurrogateLinearClassifier(engine="torch").fit(X[:4, :4], ids[:4] % 2)
        held = np.empty(2**30, np.uint8)
        for kind, name in ("RLIMIT_AS", "VmSize"), ("RLIMIT_DATA", "VmData"):
            used = re.search(name + r":\s*(\d+)", open("/proc/self/status").read())[1]
            kind = getattr(resource, kind)
            resource.setrlimit(kind, (1024 * int(used) + 2**30, -1))
            for solver, n_classes in ("adamw", 50), ("lbfgs", 150), ("lbfgs", 50):
                try:
                    model.set_params(solver=solver).fit(X, ids % n_classes)
                    print("fitted")
                    del model.coef_
                except ValueError as error:
                    print(error)
            resource.setrlimit(kind, (-1, -1))
    """
    output = run_code(code)
    # AdamW trains every column. L-BFGS needs room for the empty ones in coef_ alone.
    for n_classes in 50, 150:
        refusal = f"A model of {n_classes} classes and 1,048,576 features needs at"
        assert output.count(refusal) == 2
    assert output.count("fitted") == 2


def exhaust_a_device():
    raise torch.OutOfMemoryError("CUDA out of memory.")


@pytest.mark.parametrize(
    "allocate",
    [lambda: torch.empty(2**58), lambda: np.empty(2**58), exhaust_a_device],
    ids=["torch", "numpy", "device"],
)
def test_a_failed_allocation_becomes_the_refusal(allocate):
    with (
        pytest.raises(ValueError, match="50 classes and 1,000 features needs more"),
        capacity.refuse_if_out_of_memory(1000, 50),
    ):
        allocate()


def test_other_errors_are_left_alone():
    with (
        pytest.raises(RuntimeError, match="must match"),
        capacity.refuse_if_out_of_memory(1000, 50),
    ):
        torch.ones(2) + torch.ones(3)
