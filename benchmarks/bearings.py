"""Faults of a bearing from its vibration, tested at a motor load that training never saw.

python benchmarks/bearings.py FOLDER [--draws 3]

FOLDER holds train.parquet and test.parquet, with a row per reading: `recording`, `step`, `acc` and `fault`. The spec is
the one that `greedy init` writes. The file's own labels are used, so the draws differ only in their seeds.
"""

import argparse
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import yaml
from sensors import error_per_reading
from series import METHODS, fit

from greedy_core.datasets.prepare import prepare
from greedy_core.spec import parse_spec
from greedy_core.suggest import suggest


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--draws", type=int, default=3)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    parser.add_argument("--aeon-python", default=sys.executable)
    options = parser.parse_args()
    settings = {"root": str(options.folder), "test": "test.parquet", "sequence": {"by": "recording", "time": "step"}}
    written = suggest([options.folder / "train.parquet"], "train.parquet", "fault", settings=settings)
    spec = parse_spec(yaml.safe_load(written))
    with TemporaryDirectory() as scratch:
        data = prepare(spec.data, Path(scratch), seed=0)
        print("| method | error per reading, % |")
        for method in options.methods:
            fits = (
                fit(method, spec, data.train, data.labels, draw, options.aeon_python) for draw in range(options.draws)
            )
            print(f"| {method} | {np.mean([error_per_reading(predict, data) for predict in fits]):.1f} |", flush=True)


if __name__ == "__main__":
    main()
