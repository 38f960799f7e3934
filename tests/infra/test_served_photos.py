"""A packed photo model takes the photos as they are."""

import base64
import json

import mlflow.pyfunc
import numpy as np
import pandas as pd
from mlflow.pyfunc.scoring_server import invocations
from PIL import Image

from greedy_core.datasets.read import read_rows
from greedy_infra.pyfunc import pack
from tests.support.tables import prepared, trained


def test_a_request_with_the_original_photos_gets_what_their_files_get(tmp_path):
    photos = np.random.default_rng(0).integers(0, 256, (6, 20, 30, 3), np.uint8)
    (tmp_path / "photos").mkdir()
    paths = [tmp_path / f"photos/{number}.png" for number in range(6)]
    for photo, path in zip(photos, paths, strict=True):
        Image.fromarray(photo).save(path)
    model = trained(prepared(tmp_path, train="photos", image_size=(8, 8)), [{"kind": "rbm", "units": 4, "epochs": 1}])
    [(rows, _)] = read_rows(paths, model.preprocessor)
    expected = model.embed(rows).drop(columns="file")

    model.save(tmp_path / "model")
    pack(tmp_path / "model", tmp_path / "packed", method="embed")
    assert "pillow==" in (tmp_path / "packed/requirements.txt").read_text()
    served = mlflow.pyfunc.load_model(str(tmp_path / "packed"))
    texts = [base64.b64encode(path.read_bytes()).decode() for path in paths]
    for body in (
        {"inputs": texts},
        {"inputs": photos.tolist()},
        {"instances": [{"image": text} for text in texts]},
        {"dataframe_split": {"columns": ["image"], "data": [[text] for text in texts]}},
    ):
        answer = invocations(json.dumps(body), "application/json", served, served.metadata.get_input_schema())
        found = pd.DataFrame(json.loads(answer.response)["predictions"])
        pd.testing.assert_frame_equal(found, expected, check_dtype=False)
