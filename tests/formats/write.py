"""Keep what this code stores, for later releases to open.

    python -m tests.formats.write tests/formats/2.zip                         every sample, when a format's number rises
    python -m tests.formats.write tests/formats/1.signals.zip sensors audio   some, when a format gains a part

The names are those of `samples.SAMPLES`, and `estimators` for the pickles. A released archive is never rewritten.
"""

import json
import os
import pickle
import shutil
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd

import greedy
from greedy_tasks.versions.registered import SPENT_LABELS
from tests.formats.estimators import ESTIMATORS, answer, rows_and_labels
from tests.formats.samples import SAMPLES

KEPT = Path("kept")  # becomes the archive
HOME = Path("home")


def kept(*parts):
    path = KEPT.joinpath(*parts)
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def keep_rows(stem, rows):
    if isinstance(rows, pd.DataFrame):
        rows.to_parquet(kept(f"{stem}.parquet"))
    else:
        np.save(kept(f"{stem}.npy"), rows)


def keep_model(name, sample):
    result = greedy.run({"name": name, "data": sample.data, "layers": sample.layers, "finetune": sample.finetune})
    model = greedy.load(name)
    model.save(kept("models", name))
    keep_rows(f"rows/{name}", sample.rows)
    for method in sample.methods:
        options = sample.options if method == "predict" else {}
        getattr(model, method)(sample.rows, **options).to_json(
            kept("answers", name, f"{method}.json"), orient="records"
        )
        if options:
            kept("options", name, f"{method}.json").write_text(json.dumps(options))
    if sample.half_spent:
        shutil.copy(next((HOME / "mlflow" / name).rglob(SPENT_LABELS)), kept("spent", f"{name}.npz"))
    if sample.evidence:
        digest = greedy.models(name)[0]["lineage"]["evidence"]
        shutil.copy(HOME / "store" / "blobs" / f"{digest}.npz", kept("evidence", f"{name}.npz"))
        kept("evidence", f"{name}.json").write_text(json.dumps(result["metrics"]))


def keep_estimators():
    forms, labels = rows_and_labels()
    for form, rows in forms.items():
        keep_rows(form, rows[:10])
        for name, estimator in ESTIMATORS.items():
            estimator.set_params(random_state=0).fit(rows, labels)
            np.save(kept(form, f"{name}.npy"), answer(estimator, rows[:10]))
            kept(form, f"{name}.pickle").write_bytes(pickle.dumps(estimator))


def keep_store():
    for pattern in ("manifests/layers/*", "manifests/tuned/*", "blobs/*.safetensors"):
        for path in (HOME / "store").glob(pattern):
            shutil.copy(path, kept(path.relative_to(HOME)))


def main(target, *names):
    target = Path(target).absolute()
    if target.exists():
        sys.exit(f"{target} exists. Choose a new name.")
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        os.environ |= dict.fromkeys(("GREEDY_STORE", "PREFECT_API_URL", "MLFLOW_TRACKING_URI"), "")
        os.environ["GREEDY_HOME"] = str(HOME.absolute())
        for name in names or [*SAMPLES, "estimators"]:
            if name == "estimators":
                keep_estimators()
            else:
                keep_model(name, SAMPLES[name]())
        keep_store()
        shutil.make_archive(str(target.with_suffix("")), "zip", KEPT)


if __name__ == "__main__":
    main(*sys.argv[1:])
