"""Whole fits on `--device`, beside the same machine's CPU."""

import numpy as np
import torch
from growth import make_problem
from races import fit_times
from real_data import MissingData
from sklearn.base import clone
from timing import duration, header, row

from skspw import SurrogateLinearClassifier

SHAPES = [  # Rows, features, classes, and the values in a row if it is sparse.
    (10_000, 100, 10, None),
    (1_000_000, 100, 10, None),
    (100_000, 1_000, 100, None),
    (20_000, 20_000, 10, 50),
    (500_000, 100_000, 20, 50),
]
RECIPES = [{}, {"solver": "adamw", "batch_size": 1024, "max_iter": 5}]
COLUMNS = "Solver on the CPU", "CPU", "Device", "Speed-up", "Change in the objective"


def beside_the_cpu(args):
    """With `--device cpu`, the torch engine takes the device's place."""
    title = f"{_name(args.device)}, and {torch.get_num_threads()} threads"
    header(title, "Rows × features × classes", *COLUMNS)
    for shape in SHAPES:
        X, y = make_problem(*shape)
        X = X.astype(np.float32)
        name = " × ".join(f"{n:,}" for n in shape[:3]) + (", sparse" * bool(shape[3]))
        for recipe in RECIPES:
            cpu = SurrogateLinearClassifier(random_state=0, **recipe)
            engine = "torch" if args.device == "cpu" else "auto"
            other = clone(cpu).set_params(device=args.device, engine=engine)
            a, b = fit_times(X, y, cpu, other, rounds=3, budget=30)
            change = f"{other.objective_ / cpu.objective_ - 1:+.3%}"
            row(name, cpu.solver_, duration(a), duration(b), f"{a / b:.2f}", change)


def _name(device):
    if torch.device(device).type != "cuda":
        return device
    if not torch.cuda.is_available():
        raise MissingData("There is no GPU")
    return torch.cuda.get_device_name(device)
