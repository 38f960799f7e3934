"""Keep what this release stores, for later ones to open: python -m tests.formats.write tests/formats/N.zip

Run it when a format's number rises or, as N.1.zip and so on, when one gains a part. An archive is never rewritten.
"""

import json
import os
import sys
import tempfile
import zipfile
from contextlib import chdir
from pathlib import Path

import numpy as np

import greedy
from tests.support.tiny import customers, image_spec, table_spec

QUICK = {"units": 4, "epochs": 2}
RBMS = [{"kind": "rbm", **QUICK}] * 2
MIXED = [{"kind": kind, **QUICK} for kind in ("rbm", "autoencoder", "supervised", "sparse_coding")]
MODELS = {
    "backprop": {"layers": MIXED, "finetune": {"kind": "backprop", "epochs": 2}},
    "regression": {"layers": RBMS, "finetune": {"kind": "linear", "epochs": 2}, "data.target": "spend"},
    "knn": {"layers": RBMS, "finetune": {"kind": "knn"}},
    "dbm": {"layers": RBMS, "finetune": {"kind": "dbm", "epochs": 2, "predictor": {"epochs": 2}}},
    "dbm-features": {
        "layers": RBMS,
        "finetune": {"kind": "dbm", "epochs": 2, "predictor": {"epochs": 2, "posterior": False}},
    },
    **{
        kind: {"layers": RBMS, "finetune": {"kind": kind, "epochs": 2}}
        for kind in ("semi_supervised", "autoencoder", "up_down")
    },
}


def keep(archive, name, spec, changes, rows):
    greedy.run(spec, [f"{key}={json.dumps(value)}" for key, value in (changes | {"name": name}).items()])
    model = greedy.load(name)
    model.save(Path(name))
    for path in sorted(Path(name).iterdir()):
        archive.write(path, f"models/{path}")
    for method in ("embed", "score", *["predict"] * model.predicts):
        archive.writestr(f"answers/{name}/{method}.json", getattr(model, method)(rows).to_json(orient="records"))


def main():
    with zipfile.ZipFile(sys.argv[1], "x", zipfile.ZIP_DEFLATED) as archive, tempfile.TemporaryDirectory() as folder:
        os.environ |= dict.fromkeys(("GREEDY_STORE", "PREFECT_API_URL", "MLFLOW_TRACKING_URI"), "")
        os.environ["GREEDY_HOME"] = f"{folder}/home"
        with chdir(folder):
            table = customers(20, start=1000)
            archive.writestr("rows.parquet", table.to_parquet())
            for name, changes in MODELS.items():
                keep(archive, name, table_spec(), changes, table)
            spec, images = image_spec(), np.arange(3 * 64, dtype=np.uint8).reshape(3, 8, 8)
            np.save("rows.npy", images)
            archive.write("rows.npy")
            keep(archive, "images", spec, {"layers": RBMS}, images)
            for pattern in ("manifests/layers/*", "manifests/tuned/*", "blobs/*.safetensors"):
                for path in sorted(Path("home/store").glob(pattern)):
                    archive.write(path, path.relative_to("home"))


if __name__ == "__main__":
    main()
