"""Time skspw beside its peers, and print the figures of docs/performance.md.

    python examples/benchmarks/speed.py [--data DIR] [--only SECTION ...]

Run it on a quiet machine. cyanure, skglm, glum and adelie run if they are installed.
"""

import os

# Peers get the BLAS kernels and threads that they would choose for themselves.
for variable in [name for name in os.environ if name.startswith("OPENBLAS_")]:
    del os.environ[variable]

import argparse
import sys
import warnings
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import cluster
import fits
import gpu
import growth
import hashing
import operations
import processes
import quality
import rules
import sparse_models
import text
from real_data import MissingData

SECTIONS = {
    "multinomial": fits.multinomial,
    "crammer_singer": fits.crammer_singer,
    "shared": fits.shared,
    "small": fits.small,
    "text": text.multinomial,
    "text_hinges": text.hinges,
    "text_non_convex": text.non_convex,
    "embeddings": text.embeddings,
    "embedding_searches": text.searches,
    "l1": sparse_models.saga,
    "l1_two_classes": sparse_models.two_classes,
    "l1_path": sparse_models.path,
    "glum": rules.glum,
    "adelie": rules.adelie,
    "rules": rules.over_a_plain_fit,
    "empty_columns": hashing.empty_columns,
    "pickles": hashing.pickles,
    "streams": hashing.streams,
    "quality": quality.unscaled,
    "adamw": operations.adamw,
    "pass": operations.one_pass,
    "predict": operations.predict,
    "search": operations.search,
    "growth": growth.tenfold,
    "cold": processes.cold_start,
    "compiling": processes.compiling,
    "cores": processes.sharing_cores,
    "gpu": gpu.beside_the_cpu,
    "dask": cluster.overhead,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, help="a folder of NAME.npz files")
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=list(SECTIONS))
    parser.add_argument("--sets", nargs="+", choices=fits.SETS, default=fits.SETS)
    names = list(sparse_models.DECAYS)
    parser.add_argument("--sparse-sets", nargs="+", choices=names, default=names)
    parser.add_argument(
        "--l1-ratios", nargs="+", type=float, choices=[1, 0.5], default=[1, 0.5]
    )
    parser.add_argument("--cap", type=float, default=60, help="seconds for a peer")
    parser.add_argument("--device", default="cuda", help="for the section gpu")
    args = parser.parse_args()
    warnings.filterwarnings("ignore", module="sklearn|cyanure")
    warnings.filterwarnings("ignore", "The best weight decay|The model has abandoned")
    for name in args.only:
        try:
            SECTIONS[name](args)
        except (MissingData, ModuleNotFoundError) as error:
            print(f"{name}: {error}", file=sys.stderr)


if __name__ == "__main__":
    main()
