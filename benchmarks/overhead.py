"""What Prefect, MLflow and the store add to a run: python benchmarks/overhead.py SPEC [--set KEY=VALUE ...]

One embedded run in a new GREEDY_HOME. The time inside the core (reading the data, training, transforming, scoring and
drawing) is measured call by call, and all the rest counts as overhead, checkpoints' writes included.
"""

import argparse
import os
import tempfile
import time
from collections import Counter
from functools import wraps

from greedy_core import finetune, report, stack
from greedy_core.datasets import prepare
from greedy_core.evaluation import metrics

CORE = [
    (prepare, "prepare"),
    (stack, "train_layer"),
    (stack, "transform"),
    (finetune, "fine_tune"),
    (metrics, "test_metrics"),
    (report, "run_report"),
    (report, "layer_pictures"),
]
seconds = Counter()


def measure(owner, name):
    function = getattr(owner, name)

    @wraps(function)
    def timed(*arguments, **options):
        started = time.perf_counter()
        try:
            return function(*arguments, **options)
        finally:
            seconds[name] += time.perf_counter() - started

    setattr(owner, name, timed)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("spec")
    parser.add_argument("--set", action="append", default=[])
    parser.add_argument("--home", help="an empty folder, to keep the run in")
    arguments = parser.parse_args()
    for owner, name in CORE:
        measure(owner, name)

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        os.environ |= dict.fromkeys(("GREEDY_STORE", "PREFECT_API_URL", "MLFLOW_TRACKING_URI"), "")
        os.environ["GREEDY_HOME"] = arguments.home or home
        started = time.perf_counter()
        import greedy
        from greedy_cli.progress import showing_progress
        from greedy_tasks.stored.checkpoints import StoredCheckpoints

        measure(StoredCheckpoints, "save")
        with showing_progress():
            result = greedy.run(arguments.spec, arguments.set)
        total = time.perf_counter() - started

    checkpoints = seconds.pop("save", 0)  # they happen inside training
    overhead = total - sum(seconds.values()) + checkpoints
    for name, spent in seconds.items():
        print(f"{name:16}{spent:8.1f} s")
    print(f"{'whole run':16}{total:8.1f} s\n{'overhead':16}{overhead:8.1f} s, {overhead / total:.1%}")
    print(result["metrics"])


if __name__ == "__main__":
    main()
