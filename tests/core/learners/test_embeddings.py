"""What every embedding must do, and the n-grams beside scikit-learn's own."""

import numpy as np
import pytest
import torch
from sklearn.feature_extraction.text import TfidfVectorizer
from torch.testing import assert_close

from greedy_core.errors import InputError
from greedy_core.evaluation.comparison.compare import compare
from greedy_core.evaluation.comparison.trials import design
from greedy_core.learners import ngrams
from greedy_core.model import Model
from greedy_core.readers.notes import Notes
from tests.support.kinds import EMBEDDINGS
from tests.support.tables import prepared, trained
from tests.support.texts import messages, text_encoder

FRESH = messages(200, start=300)
ABOVE = {"kind": "autoencoder", "units": 16, "epochs": 2}
HEAD = {"kind": "self_training"}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    table = messages().drop(columns="topic")
    return prepared(tmp_path_factory.mktemp("data"), train=table, target="urgent", types={"text": "text"})


@pytest.fixture(scope="module", params=EMBEDDINGS)
def first(request, tmp_path_factory):
    if request.param == "hub":
        return {"kind": "hub", "model": text_encoder(tmp_path_factory.mktemp("encoder"))}
    return {"kind": request.param, "units": 32}


def error(model):
    return (model.predict(FRESH, notes=Notes())["prediction"] != FRESH["urgent"]).mean()


def test_the_same_inputs_give_the_same_layer_and_a_row_the_same_code(first, data):
    [layer] = trained(data, [first]).stack.layers
    assert trained(data, [first]).stack.layers[0].to_bytes() == layer.to_bytes()
    rows = data.train.head(9)
    assert layer.encode(rows).shape == (9, layer.output_layout.width) == (9, 33)
    assert_close(layer.encode(rows[4:5]), layer.encode(rows)[4:5])
    assert torch.equal(layer.encode(rows)[:, -1], rows[:, 0])  # the amount passes through


@pytest.mark.parametrize("tuner", ["backprop", "semi_supervised", "linear", "autoencoder"])
def test_a_tuned_model_leaves_it_frozen_and_survives_saving(first, data, tuner, tmp_path):
    model = trained(data, [first, ABOVE], {"kind": tuner, "epochs": 2})
    model.save(tmp_path)
    loaded = Model.load(tmp_path)
    rows = FRESH[["text", "amount"]]
    assert loaded.embed(rows, 1).equals(Model(model.preprocessor, model.stack).embed(rows, 1))
    assert loaded.embed(rows).equals(model.embed(rows))
    assert loaded.score(rows).equals(model.score(rows))
    assert not model.predicts or loaded.predict(rows).equals(model.predict(rows))


@pytest.mark.parametrize("kind", ["rbm", "kmeans", "contrastive", "supervised"])
def test_any_learner_sits_on_it(first, data, kind):
    model = trained(data, [first, {"kind": kind, "units": 4, "epochs": 1}])
    assert np.isfinite(model.embed(FRESH[["text", "amount"]]).to_numpy()).all()


def test_it_must_come_first_and_takes_no_training_keys(first, data):
    with pytest.raises(InputError, match=r"data is neither|data has none"):
        trained(data, [ABOVE, first])
    with pytest.raises(InputError, match="has no epochs"):
        trained(data, [first | {"epochs": 3}])


def test_a_comparison_has_the_rivals_for_text(first, data):
    model = trained(data, [first, ABOVE])
    layers = [layer.settings for layer in model.stack.layers]
    trials = design(data.train, data.labels, None, None, seed=0, repeats=2, budget=38)
    tuner = trained(data, [first], HEAD | {"rounds": 0}).tuned.settings
    found = compare(trials, layers, tuner, model.stack, baselines=["linear"])
    linear = "encoder_linear" if first["kind"] == "hub" else "linear"
    assert list(found.losses) == ["pretrained", "scratch", "joint", linear, "tfidf_linear"]
    assert found.error("tfidf_linear").mean < 0.4


def test_text_and_numbers_together_beat_either_alone(data, tmp_path):
    table = messages()
    text = prepared(tmp_path, train=table[["text", "urgent"]], target="urgent", types={"text": "text"})
    numbers = prepared(tmp_path, train=table[["amount", "urgent"]], target="urgent")
    both = trained(data, [], HEAD)
    assert [layer.settings.kind for layer in both.stack.layers] == ["ngrams"]
    assert error(both) < min(error(trained(text, [], HEAD)), error(trained(numbers, [], HEAD))) - 0.05


def test_the_weights_of_the_ngrams_are_scikit_learns():
    texts = messages(100)["text"].tolist()
    peer = TfidfVectorizer(analyzer="char_wb", ngram_range=ngrams.LENGTHS, min_df=2, sublinear_tf=True)
    theirs = peer.fit_transform(texts)
    ours = ngrams.TfIdf.fit(texts)(texts)
    assert ours.shape == theirs.shape
    np.testing.assert_allclose((ours @ ours.T).toarray(), (theirs @ theirs.T).toarray(), atol=1e-5)


def test_text_unlike_the_training_texts_is_noted_and_scores_high(data):
    model = trained(data, [{"kind": "ngrams", "units": 16}])
    notes = Notes()
    scores = model.score({"text": ["help my card expired today", "我的卡在哪里"], "amount": [90, 90]}, notes=notes)
    assert scores["anomaly"][0] < scores["anomaly"][1] == 1
    assert notes == ["Texts that share no letters with the training texts were read as empty: 1."]
