"""Normal rows of several kinds, and a model that has learned them."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import yaml
from PIL import Image

from greedy_core.anomaly.fitting import fit_detector
from greedy_core.datasets.prepare import prepare
from greedy_core.model import Model
from greedy_core.readers.write import save_raw
from greedy_core.spec import parse_spec
from greedy_core.stack import pretrain
from greedy_core.suggest import suggest


def parts(rows, seed=0):
    """A part's weight follows its length, and its material."""
    random = np.random.default_rng(seed)
    length = random.uniform(10, 20, rows)
    material = random.choice(["steel", "wood"], rows)
    weight = length * np.where(material == "steel", 8, 1) + random.normal(0, 0.5, rows)
    return pd.DataFrame({"length": length, "material": material, "weight": weight, "gloss": random.normal(size=rows)})


def machine(readings, seed=0, start=0):
    """A reading a second: a hum, a flow, and a temperature that creeps up."""
    random = np.random.default_rng(seed)
    seconds = start + np.arange(readings)
    return pd.DataFrame(
        {
            "time": pd.to_datetime(seconds, unit="s", origin="2030-01-01"),
            "hum": np.sin(seconds * 1.3) + random.normal(0, 0.2, readings),
            "flow": 30 + random.normal(0, 1, readings),
            "heat": 60 + seconds / 200 + random.normal(0, 0.02, readings),
        }
    )


def cloth(seed, size=(48, 64), hole=None):
    """Stripes of any phase and brightness, perhaps with a dark hole at (down, across)."""
    random = np.random.default_rng(seed)
    pixels = random.uniform(110, 150) + 30 * np.sin(np.arange(size[1]) * 1.1 + random.uniform(0, 7))
    pixels = pixels + random.normal(0, 4, size)
    if hole:
        pixels[hole[0] - 2 : hole[0] + 2, hole[1] - 2 : hole[1] + 2] = 20
    return pixels.astype(np.uint8)


def write_cloths(folder, seeds, **options):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for seed in seeds:
        Image.fromarray(cloth(seed, **options)).save(Path(folder, f"{seed}.png"))
    return Path(folder)


def watcher(data, layers=None, notes=None, thorough=True, **settings):
    """The model of `init`'s spec for the task anomaly, with brief training. `data` is a folder, or rows."""
    with TemporaryDirectory() as scratch:
        path = data if isinstance(data, Path) else save_raw(data, Path(scratch), "train")
        written = yaml.safe_load(suggest([path], str(path), settings={"task": "anomaly", **settings}))
        brief = [
            layer | {"epochs": 2} if "units" in layer and layer["kind"] != "ngrams" else layer
            for layer in written["layers"]
        ]
        spec = parse_spec(written | {"layers": brief if layers is None else layers})
        prepared = prepare(spec.data, Path(scratch, "data"), seed=0)
        rows = prepared.train
        stack = pretrain(spec.resolved_layers(rows.layout, rows.rows, 0), rows, seed=0)
        options = {"labels": prepared.labels, "groups": prepared.groups, "notes": notes, "thorough": thorough}
        detector = fit_detector(stack, rows, prepared.preprocessor, seed=0, **options)
    return Model(prepared.preprocessor, stack, target=prepared.target, detector=detector)
