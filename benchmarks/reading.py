"""Reading and preprocessing the table of streaming.py, on one core and on two, beside pyarrow with scikit-learn.

python benchmarks/reading.py [--rows 500000 5000000] [--folder DIR]

Both sides fill the gaps and flag them, scale by rank where the tails are heavy, standardise the rest, make categories
one-of-K, and write the features as Parquet. Greedy also finds out which columns need what, hashes and splits the rows,
and keeps a sample. Each is a process of its own, held to its cores. The peer needs all rows in memory, so it gets only
the first size.
"""

import argparse
import os
import resource
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

from streaming import CATEGORIES, NUMBERS, generate

HEAVY = 10  # the first columns


def ours(path: Path, folder: Path) -> Callable[[], object]:
    from greedy_core.datasets.prepare import prepare
    from greedy_core.datasets.spec import DataSpec

    return lambda: prepare(DataSpec(train=str(path), target="y"), folder, seed=0)


def peer(path: Path, folder: Path) -> Callable[[], object]:
    import numpy as np
    import pyarrow as pa
    import pyarrow.parquet as pq
    from sklearn.compose import ColumnTransformer
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, QuantileTransformer, StandardScaler

    def run() -> None:
        numbers = [f"x{n}" for n in range(NUMBERS)]
        steps = [
            ("heavy", QuantileTransformer(n_quantiles=51, output_distribution="normal"), numbers[:HEAVY]),
            ("plain", make_pipeline(SimpleImputer(add_indicator=True), StandardScaler()), numbers[HEAVY:]),
            ("levels", OneHotEncoder(sparse_output=False, dtype=np.float32), [f"c{n}" for n in range(CATEGORIES)]),
        ]
        features = ColumnTransformer(steps).fit_transform(pq.read_table(path).to_pandas()).astype(np.float32, order="C")
        column = pa.FixedSizeListArray.from_arrays(pa.array(features.ravel()), features.shape[1])
        pq.write_table(pa.table({"features": column}), folder / "all.parquet", compression="lz4", use_dictionary=False)

    return run


def measure(side: Callable[[Path, Path], Callable[[], object]], path: Path, cores: int) -> tuple[float, float]:
    """Seconds, and peak megabytes."""
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])
    with TemporaryDirectory(dir=path.parent) as folder:
        run = side(path, Path(folder))
        began = time.perf_counter()
        run()
        return time.perf_counter() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, nargs="+", default=[500_000, 5_000_000])
    parser.add_argument("--folder", help="for the temporary files")
    options = parser.parse_args()
    print("| rows | side | cores | seconds | peak MB |")
    for rows in options.rows:
        with (
            TemporaryDirectory(dir=options.folder) as folder,
            ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as fresh,
        ):
            path = Path(folder, "table.parquet")
            fresh.submit(generate, path, rows, False).result()
            for side, cores in [*[(peer, 1)] * (rows == options.rows[0]), (ours, 1), (ours, 2)]:
                seconds, peak = fresh.submit(measure, side, path, cores).result()
                print(f"| {rows:,} | {side.__name__} | {cores} | {seconds:.1f} | {peak:,.0f} |", flush=True)


if __name__ == "__main__":
    main()
