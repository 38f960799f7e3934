"""A folder of photos, from `init` to predictions."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import greedy
from tests.support.pictures import stripes

SMALL = ["layers.0.units=16", "layers.1.units=32", "layers.0.epochs=2", "layers.1.epochs=2"]


def write_photos(folder, rows, labelled, seed=0):
    """Stripes at two sizes, in a folder for each class."""
    data, labels = stripes(rows, side=20, seed=seed)
    for row, pixels in enumerate(data.head(rows).reshape(-1, 20, 20, 3).numpy()):
        name = ["standing", "lying", "crossed"][int(labels.values[row])] if row < labelled else "unlabelled"
        Path(folder, name).mkdir(parents=True, exist_ok=True)
        photo = Image.fromarray((pixels * 255).astype(np.uint8))
        photo.resize((40, 40) if row % 4 == 0 else (20, 20)).save(Path(folder, name, f"{row}.png"))


def test_init_writes_a_convolutional_stack_that_learns_from_twelve_labels(services, cli):
    write_photos("photos", 90, labelled=12)
    write_photos("new", 30, labelled=30, seed=1)
    Path("spec.yaml").write_text(cli("init", "photos").out, encoding="utf-8")
    assert "disturbances: {flip: true" in Path("spec.yaml").read_text(encoding="utf-8")

    planned = greedy.plan("spec.yaml", SMALL)["layers"]
    assert [layer["shape"] for layer in planned] == [[8, 8, 16], [2, 2, 32]]
    assert planned[0]["bytes"] == 90 * 8 * 8 * 16 * 2

    result = greedy.run("spec.yaml", SMALL)
    assert greedy.evaluate("photos", "new")["metrics"]["error"] < 0.15
    assert greedy.embed("photos", "new").shape == (30, 1 + 2 * 2 * 32)
    assert "Layer 2: what excites 16 of its 32 units most" in Path(result["report"]).read_text(encoding="utf-8")
    assert all(layer["reused"] for layer in greedy.plan("spec.yaml", SMALL)["layers"])
    with pytest.raises(greedy.InputError, match="with `pooling: probabilistic`"):
        greedy.sample("photos", 1)
