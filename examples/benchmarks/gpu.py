"""Whole fits with `device="cuda"`, beside the same machine's CPU."""

import numpy as np
import torch
from growth import make_problem
from races import fit_times
from real_data import MissingData
from timing import duration, header, row

from skspw import SurrogateLinearClassifier

SHAPES = [  # Rows, features, classes, and the values in a row if it is sparse.
    (10_000, 100, 10, None),
    (1_000_000, 100, 10, None),
    (100_000, 1_000, 100, None),
    (20_000, 20_000, 10, 50),
]


def beside_the_cpu(args):
    if not torch.cuda.is_available():
        raise MissingData("There is no GPU")
    title = f"{torch.cuda.get_device_name()}, and {torch.get_num_threads()} threads"
    header(title, "Rows × features × classes", "CPU", "Its solver", "GPU", "Speed-up")
    for shape in SHAPES:
        X, y = make_problem(*shape)
        cpu, gpu = (SurrogateLinearClassifier(device=name) for name in ("cpu", "cuda"))
        a, b = fit_times(X.astype(np.float32), y, cpu, gpu, rounds=3, budget=30)
        name = " × ".join(f"{n:,}" for n in shape[:3]) + (", sparse" * bool(shape[3]))
        row(name, duration(a), cpu.solver_, duration(b), f"{a / b:.2f}")
