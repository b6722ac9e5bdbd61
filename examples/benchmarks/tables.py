"""The additive and kernel models beside their peers, on raw tables and on one thread.

    python examples/benchmarks/tables.py --data DIR [--only PART ...] [--models ...]

Each result is saved under results/tables in the current folder, and a later run resumes
from there. CatBoost and interpret must be installed in order to take part. It also
draws tables.png. docs/results.md has the method.
"""

import argparse
import json
import sys
import warnings
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from threadpoolctl import threadpool_limits

sys.path.insert(0, str(Path(__file__).parents[1]))

import table_sets as sets
from table_models import MEASURES, MODELS, is_suitable, measure
from timing import header, row

COMPARISONS = {
    "small": [
        *((own, "logistic") for own in ("linear", "boosting", "additive", "kernel")),
        ("kernel", "boosting"),
        ("kernel", "catboost"),
        ("pairs", "ebm"),
    ],
    "large": [("additive", "boosting"), ("kernel", "boosting"), ("kernel", "catboost")],
    "paper": [("additive", "svc"), ("kernel", "svc"), ("kernel", "svc_grid")],
}
"""Each model with its peer, by part."""


def sources(part, folder, seed):
    """Return a function for each set of a part, which yields its samples."""
    if part == "paper":
        names = "pendigits", "letter", "usps", "mnist", "covertype"
        return {
            name: lambda name=name: [sets.own_split(name, folder)] for name in names
        }
    if part == "large":
        return {
            n: partial(sets.samples, n, folder, seed, 40_000, 0.75) for n in sets.LARGE
        }
    return {n: partial(sets.samples, n, folder, seed) for n in sets.small_names(folder)}


def results(part, model, args):
    """Return a model's mean `MEASURES` on each set, and compute those not saved."""
    path = Path(f"results/tables/{part}_{model}_{args.seed}.json")
    found = json.loads(path.read_text()) if path.exists() else {}
    for name, samples in sources(part, args.data, args.seed).items():
        if name not in found and model in args.models:
            some = [s for s in islice(samples(), args.splits) if is_suitable(model, s)]
            if some:
                rows = [measure(MODELS[model](each.X), each) for each in some]
                found[name] = np.mean(rows, axis=0).tolist()
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(json.dumps(found))
    return pd.DataFrame(found, index=MEASURES, dtype=float).T


def gains(own, peer):
    """Return the points gained, and the ratios of the log-loss and of the time."""
    return pd.concat(
        [(own - peer).iloc[:, :3], (own / peer).iloc[:, 3:]], axis=1
    ).dropna(subset="accuracy")


def summarise(title, table):
    """Ratios have geometric means, in which that of the log-loss is within 0.5 to 2."""
    ratios = np.log(table.iloc[:, 3:].assign(log_loss=table.log_loss.clip(0.5, 2)))
    means = *table.iloc[:, :3].mean(), *np.exp(ratios.mean())
    worst = *table.iloc[:, :3].min(), *table.iloc[:, 3:].max()
    for kind, cells in ("mean", means), ("worst", worst):
        points, ratios = (
            (f"{x:+.2f}" for x in cells[:3]),
            (f"{x:.3f}" for x in cells[3:]),
        )
        row(title, len(table), kind, *points, *ratios)


def draw(found):
    import matplotlib.pyplot as plt

    styles = {
        "linear": ("LinearClassifierCV", "C2", "o"),
        "additive": ("AdditiveClassifierCV", "C1", "o"),
        "kernel": ("KernelClassifierCV", "C0", "o"),
        "boosting": ("HistGradientBoostingClassifier", "0.55", "+"),
        "catboost": ("CatBoost", "black", "x"),
    }
    tables = {model: gains(found[model], found["logistic"]) for model in styles}
    names = tables["kernel"].sort_values("accuracy").index
    figure, axes = plt.subplots(
        1, 2, sharey=True, figsize=(10, 8.5), layout="constrained"
    )
    for model, (label, color, marker) in styles.items():
        table = tables[model].reindex(names)
        for ax, values in zip(axes, (table.accuracy, table.log_loss), strict=True):
            ax.plot(values, names, marker, color=color, label=label, markersize=5)
    axes[0].set_xscale("symlog", linthresh=2)
    axes[0].set_xticks(
        [-5, -2, -1, 0, 1, 2, 5, 10, 20], [-5, -2, -1, 0, 1, 2, 5, 10, 20]
    )
    axes[1].set_xscale("log")
    axes[1].set_xticks([0.1, 0.2, 0.5, 1, 2], [0.1, 0.2, 0.5, 1, 2])
    titles = (
        "Accuracy, points gained (higher is better)",
        "Log-loss ratio (lower is better)",
    )
    for ax, level, title in zip(axes, (0, 1), titles, strict=True):
        ax.axvline(level, color="black", linewidth=0.8)
        ax.set_title(title)
        ax.grid(axis="y", color="0.92")
    figure.suptitle("Relative to tuned logistic regression")
    figure.legend(
        *axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3
    )
    figure.savefig("tables.png", dpi=90)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--only", nargs="+", choices=COMPARISONS, default=COMPARISONS)
    parser.add_argument("--models", nargs="*", choices=MODELS, default=MODELS)
    parser.add_argument("--seed", type=int, default=40)
    parser.add_argument("--splits", type=int, default=2, help="the most for one table")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    for model in {"linear", "additive", "pairs", "kernel"} & set(args.models):
        for name in "soybean", "ionosphere", "vowel":  # They compile the kernels.
            measure(MODELS[model](None), next(sets.samples(name, args.data, 0)))

    for part in args.only:
        models = dict.fromkeys(name for pair in COMPARISONS[part] for name in pair)
        found = {model: results(part, model, args) for model in models}
        header(part.capitalize(), "Model and peer", "Sets", "", *MEASURES)
        for own, peer in COMPARISONS[part]:
            table = gains(found[own], found[peer])
            summarise(f"{own} over {peer}", table)
            if part == "small":
                aside = table[table.index.isin(sets.set_aside(args.data))]
                summarise(f"{own} over {peer}, set aside", aside)
        if part == "small":
            draw(found)
        else:
            print(pd.concat(found).swaplevel().sort_index().round(3).to_string())


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
