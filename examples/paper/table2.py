"""Table 2 of Zhang and Agarwal (2020), and the default solver beside scikit-learn.

    python examples/paper/table2.py [--data DIR] [--sets NAME ...] [--parts PART ...]

Each finished cell is saved under --results, so an interrupted run resumes.
"""

import argparse
import json
import sys
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC
from tqdm import tqdm

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from algorithms import ALGORITHMS
from real_data import IMAGE_SCALES, SOURCES, TITLES, MissingData, load
from report import PUBLISHED, print_tables
from tuning import tune_converged, tune_recipe

from skspw import OvASharedPiecewiseClassifier, SurrogateLinearClassifier

EVERY_LOSS = {
    **ALGORITHMS,
    "shared squared hinge": OvASharedPiecewiseClassifier("squared_hinge"),
    "shared exponential": OvASharedPiecewiseClassifier("exponential"),
    **{
        f"GCE, q={q}": SurrogateLinearClassifier("generalized_cross_entropy", q=q)
        for q in (0.5, 0.7, 1.0)
    },
    "Weston-Watkins": SurrogateLinearClassifier("weston_watkins"),
    "OvA squared hinge": SurrogateLinearClassifier("ova_squared_hinge"),
    "OvA exponential": SurrogateLinearClassifier("ova_exponential"),
    "OvA squared": SurrogateLinearClassifier("ova_squared"),
}
PEERS = {
    "LogisticRegression": LogisticRegression(
        solver="newton-cg", tol=1e-5, max_iter=1000
    ),
    "LinearSVC": LinearSVC(max_iter=100_000, random_state=0),
    "LinearSVC, Crammer-Singer": LinearSVC(
        multi_class="crammer_singer", tol=0.01, max_iter=100_000, random_state=0
    ),
}
PARTS = {"recipe": ALGORITHMS, "default": EVERY_LOSS, "peers": PEERS}
SETS = [*SOURCES, "news20", "letter_noisy"]


def run_part(name, part, folder, args):
    """Compute the cells of one set and part that are not in `folder` yet."""
    todo = [title for title in PARTS[part] if not (folder / f"{title}.json").exists()]
    if not todo:
        return
    dtype = np.float32 if name in IMAGE_SCALES else np.float64
    split = load(name, args.data, standardise=part != "recipe", dtype=dtype)
    if part == "recipe":
        # The paper gives no batch size. With 64, its schedule ends early on Letter.
        tune = partial(tune_recipe, batch_size=32 if name == "letter" else 64)
    else:
        tune = partial(tune_converged, cap=args.cap)
    folder.mkdir(parents=True, exist_ok=True)
    for title in tqdm(todo, f"{TITLES[name]}, {part}"):
        draft = folder / f"{title}.draft"
        draft.write_text(json.dumps(tune(PARTS[part][title], split)))
        draft.replace(folder / f"{title}.json")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, help="a folder of NAME.npz files")
    parser.add_argument("--sets", nargs="+", choices=TITLES, default=SETS)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--results", type=Path, default=Path("results/table2"))
    parser.add_argument(
        "--cap", type=float, default=120, help="seconds for a peer's fit"
    )
    args = parser.parse_args()
    warnings.filterwarnings("ignore", "The model has abandoned")

    cells = {}
    for name in args.sets:
        # Downloads are split afresh, so their results are kept apart.
        root = args.results / ("files" if args.data else "downloads") / name
        try:
            for part in args.parts:
                if part != "recipe" or name in PUBLISHED:
                    run_part(name, part, root / part, args)
        except MissingData as error:
            print(error, file=sys.stderr)
        for path in root.glob("*/*.json"):
            cells[name, path.parent.name, path.stem] = json.loads(path.read_text())
    print_tables(cells, args.sets, PARTS)


if __name__ == "__main__":
    main()
