"""What every release stored still opens, and gives the same answers. `write.py` makes the archives."""

import json
import pickle
import shutil
import zipfile
from pathlib import Path, PurePosixPath

import numpy as np
import pandas as pd
import pytest
from pydantic import TypeAdapter

from greedy_core import model
from greedy_core.datasets.spent import SpentLabels
from greedy_core.evaluation.promotion.entrant import Entrant
from greedy_core.evaluation.promotion.evidence import Evidence
from greedy_core.learners import LayerSpec, base, load_layer
from greedy_core.readers.notes import Notes
from greedy_core.readers.reading import Reading
from greedy_infra import store
from greedy_infra.settings import Settings
from greedy_tasks.stored.records import LayerRecord, TunedRecord
from tests.formats.estimators import ESTIMATORS, answer
from tests.formats.samples import SAMPLES

NEWEST = max(model.FORMAT, base.FORMAT, store.FORMAT)
ARCHIVES = sorted(Path(__file__).parent.glob("*.zip"))
# Than 1e-4: heads that are fitted to a few rows magnify rounding, and so do ranks among a few rows.
LOOSER = dict.fromkeys(["sensors", "audio"], 1e-3) | dict.fromkeys(["series", "wide-series", "whole-recordings"], 5e-3)


def files_like(pattern):
    """Give (archive, file) for every kept file whose path matches."""
    found = []
    for path in ARCHIVES:
        with zipfile.ZipFile(path) as archive:
            found += [(path, file) for file in map(PurePosixPath, archive.namelist()) if file.match(pattern)]
    assert found, f"No archive holds {pattern}"
    return found


def for_each(pattern):
    """Run a test once for each such file. It gets that file's unpacked archive as `kept`."""
    files = files_like(pattern)
    ids = [f"{path.stem} {file}" for path, file in files]
    return pytest.mark.parametrize(("kept", "file"), files, ids=ids, indirect=["kept"])


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("formats")
    for path in ARCHIVES:
        shutil.unpack_archive(path, folder / path.stem)
    return folder


@pytest.fixture
def kept(request, unpacked):
    return unpacked / request.param.stem


def read_rows(path):
    return np.load(path) if path.suffix == ".npy" else pd.read_parquet(path)


def rows_of(kept, name):
    """In the first archives, most models share their rows."""
    shared = kept / ("rows.npy" if name in ("images", "convolutional") else "rows.parquet")
    return read_rows(next(kept.glob(f"rows/{name}.*"), shared))


def test_every_format_and_every_sample_is_kept():
    assert {int(path.name.partition(".")[0]) for path in ARCHIVES} == set(range(1, NEWEST + 1))
    assert {file.parent.name for _, file in files_like("answers/*/*.json")} >= set(SAMPLES)
    assert {file.stem for _, file in files_like("*.pickle")} >= set(ESTIMATORS)


@for_each("answers/*/*.json")
def test_models_give_the_answers_that_they_gave(kept, file):
    name = file.parent.name
    rows = rows_of(kept, name)
    options_file = kept / "options" / name / file.name
    options = json.loads(options_file.read_text()) if options_file.exists() else {}
    method = getattr(model.Model.load(kept / "models" / name), file.stem)
    expected = pd.DataFrame(json.loads((kept / file).read_text()), index=getattr(rows, "index", None))
    tolerance = LOOSER.get(name, 1e-4)
    pd.testing.assert_frame_equal(method(rows, **options), expected, check_dtype=False, atol=tolerance, rtol=1e-4)


@for_each("spent/*.npz")
def test_models_know_the_labels_that_trained_them(kept, file):
    preprocessor = model.Model.load(kept / "models" / file.stem).preprocessor
    raw = preprocessor.rows(rows_of(kept, file.stem))
    spent = SpentLabels.load(kept / file).among_new_rows(raw, preprocessor.transform(raw), preprocessor, (), Notes())
    assert spent.tolist() == [True] * 10 + [False] * 10


@for_each("evidence/*.npz")
def test_evidence_gives_the_score_that_its_run_reported(kept, file):
    evidence = Evidence.from_bytes((kept / file).read_bytes())
    loaded = model.Model.load(kept / "models" / file.stem)
    champion = Entrant(loaded, evidence.hashes, SpentLabels(evidence.hashes), evidence, None)
    metrics = json.loads((kept / file.with_suffix(".json")).read_text())
    assert champion.scores.error == pytest.approx(metrics.get("test_error", metrics.get("cv_error")))
    assert champion.features(evidence).shape == (len(evidence), loaded.preprocessor.layout.width)


@pytest.mark.parametrize("kind", [LayerRecord, TunedRecord])
def test_manifests_lead_to_their_weights(unpacked, kind):
    for path, file in files_like(f"store/manifests/{kind.kind}/*"):
        old = store.Store(Settings(home=unpacked / path.stem))
        record = old.find(kind, file.stem)
        assert store.digest_of(record.inputs) == file.stem
        assert old.has(record.weights)
        if kind is LayerRecord:
            # A setting added since must not change the key, or the layer would be trained again.
            written = record.inputs["settings"]
            assert TypeAdapter(LayerSpec).validate_python(written).model_dump(mode="json") == written
            assert load_layer(old.get(record.weights)).settings.units == written["units"]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@for_each("*.pickle")
def test_estimators_give_the_answers_that_they_gave(kept, file):
    rows = read_rows(next(kept.glob(f"{file.parent}.*")))
    estimator = pickle.loads((kept / file).read_bytes())
    np.testing.assert_allclose(answer(estimator, rows), np.load(kept / file.with_suffix(".npy")), atol=1e-4, rtol=1e-4)


def test_a_setting_that_is_newer_than_the_pickle_gets_its_default():
    older = Reading(decimal=",")
    del older.__dict__["encoding"]
    assert pickle.loads(pickle.dumps(older)) == Reading(decimal=",")
