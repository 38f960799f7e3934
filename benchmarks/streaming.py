"""Peak memory and time as a table grows tenfold: prepare, pretrain, transform, fine-tune and predict.

python benchmarks/streaming.py [--rows 500000 5000000] [--format parquet|csv] [--folder DIR] [--sequence]

The table has 100 columns with gaps, is sorted by class, and has a label on one row in ten. Each size runs in a
process of its own. At 5 million rows it needs about 8 GB of disk, and more as CSV.
With `--sequence`, the rows are readings of six channels, in recordings of 5,000 of which one in ten has labels.
"""

import argparse
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

NUMBERS, CATEGORIES, BLOCK = 90, 10, 50_000
RECORDING = 5_000  # readings
MEMORY_RATIO, MEMORY_MB, TIME_RATIO = 1.5, 2000, 1.2  # the last is of the time per row


def generate(path: Path, rows: int, sequence: bool) -> None:
    import numpy as np
    import pyarrow as pa
    import pyarrow.csv
    import pyarrow.parquet

    random, levels = np.random.default_rng(0), pa.array(["north", "south", "east", "west"])
    signal = random.normal(0, 0.2, (NUMBERS, 1)).astype(np.float32)

    def block(first: int) -> pa.Table:
        label = np.arange(first, min(first + BLOCK, rows)) >= rows / 2
        values = random.standard_normal((NUMBERS, len(label)), np.float32) + signal * label
        values[:10] = np.exp(values[:10])
        values[10:15][random.random((5, len(label))) < 0.05] = np.nan
        columns = {f"x{n}": pa.array(column.round(3), from_pandas=True) for n, column in enumerate(values)}
        columns |= {f"c{n}": levels.take(random.integers(0, 4, len(label))) for n in range(CATEGORIES)}
        return pa.table(columns | {"y": pa.array(label.astype(int), mask=random.random(len(label)) > 0.1)})

    def readings(first: int) -> pa.Table:
        recording, step = np.divmod(np.arange(first, min(first + BLOCK, rows)), RECORDING)
        label = step // 1000 % 2
        values = random.standard_normal((6, len(step)), np.float32) + np.sin(step * (0.2 + 0.2 * label), dtype="f")
        columns = {f"c{n}": channel for n, channel in enumerate(values)}
        return pa.table(columns | {"recording": recording, "step": step, "y": pa.array(label, mask=recording % 10 > 0)})

    make = readings if sequence else block
    schema = make(0).schema
    if path.suffix == ".csv":
        writer = pyarrow.csv.CSVWriter(path, schema)
    else:
        writer = pyarrow.parquet.ParquetWriter(path, schema, use_dictionary=False, write_statistics=False)
    with writer:
        for first in range(0, rows, BLOCK):
            writer.write_table(make(first))


def measure(path: Path, sequence: bool) -> dict[str, float]:
    from greedy_core.datasets.prepare import prepare
    from greedy_core.datasets.read import read_rows
    from greedy_core.evaluation.metrics import test_metrics
    from greedy_core.finetune import fine_tune
    from greedy_core.model import Model
    from greedy_core.readers.raw import cells_in
    from greedy_core.readers.write import write_rows
    from greedy_core.spec import parse_spec
    from greedy_core.spread import spread
    from greedy_core.stack import Stack, train_layer, transform

    brief = {"epochs": 1, "batch_size": 256}
    windows = {"sequence": {"by": "recording", "time": "step"}} if sequence else {}
    patches = {"patch": 7, "pool": 122} if sequence else {}
    spec = parse_spec(
        {
            "name": "streaming",
            "data": {"train": str(path), "target": "y", **windows},
            "layers": [{"kind": "autoencoder", "units": 32, **patches, **brief}],
            "finetune": {"kind": "backprop", **brief},
        }
    )
    seconds: dict[str, float] = {}
    started = time.perf_counter()

    def done(stage: str) -> None:
        seconds[f"{stage} s"] = time.perf_counter() - started - sum(seconds.values())

    data = prepare(spec.data, path.with_name("prepared"), seed=0)
    done("prepare")
    layer = train_layer(spec.layers[0], data.train, seed=0)
    done("train")
    transform(layer, data.train, seed=0, folder=path.with_name("transformed"))
    done("transform")
    stack = Stack((layer,))
    model = Model(
        data.preprocessor, stack, fine_tune(spec.finetune, stack, data.train, data.labels, seed=0), data.target
    )
    error = test_metrics(model, data)["test_error"]
    done("fine-tune")
    chunks = (raw for raw, _ in read_rows([path], data.preprocessor))
    write_rows(spread("answer", model.predict, chunks, cells_in), path.with_name("out.parquet"))
    done("predict")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    return seconds | {"total s": sum(seconds.values()), "peak MB": peak, "error %": 100 * error}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, nargs=2, default=[500_000, 5_000_000])
    parser.add_argument("--format", choices=["parquet", "csv"], default="parquet")
    parser.add_argument("--folder", help="for the temporary files")
    parser.add_argument("--sequence", action="store_true")
    options = parser.parse_args()

    results = []
    for rows in options.rows:
        with (
            TemporaryDirectory(dir=options.folder) as folder,
            ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as fresh,
        ):
            path = Path(folder, f"table.{options.format}")
            fresh.submit(generate, path, rows, options.sequence).result()
            results.append(fresh.submit(measure, path, options.sequence).result())
        print(f"{rows:,} rows: " + ", ".join(f"{name} {value:.1f}" for name, value in results[-1].items()), flush=True)

    (small, large), growth = results, options.rows[1] / options.rows[0]
    memory, duration = (large[name] / small[name] for name in ("peak MB", "total s"))
    print(f"memory {memory:.2f}× (target {MEMORY_RATIO}×, and under {MEMORY_MB:,} MB)")
    print(f"time {duration:.1f}× (target {TIME_RATIO * growth:.0f}×)")
    sys.exit(memory > MEMORY_RATIO or large["peak MB"] >= MEMORY_MB or duration > TIME_RATIO * growth)


if __name__ == "__main__":
    main()
