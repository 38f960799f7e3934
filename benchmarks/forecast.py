"""`plan`'s forecast of each layer's time, beside the time that it takes.

python benchmarks/forecast.py SPEC …
"""

import argparse
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from greedy_core.datasets.prepare import prepare
from greedy_core.evaluation.forecast import forecast
from greedy_core.spec import load_spec
from greedy_core.stack import pretrain, resolve


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("specs", nargs="+", type=Path)
    for path in parser.parse_args().specs:
        spec = load_spec(path, [])
        with TemporaryDirectory() as folder:
            data = prepare(spec.data, Path(folder, "prepared"), seed=spec.seed).train
            layers = resolve(spec.layers, None, data.layout, data.rows)
            start = time.perf_counter()
            pretrain(layers, data, seed=spec.seed)
            seconds = time.perf_counter() - start
        expected = forecast(layers, data.layout, data.rows, labelled=0)
        print(f"{path}: forecast {sum(layer['seconds'] for layer in expected):.1f} s, took {seconds:.1f} s")


if __name__ == "__main__":
    main()
