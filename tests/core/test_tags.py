"""The task multilabel: its labels, its figures against scikit-learn's, and every fine-tuner that takes it."""

import numpy as np
import pandas as pd
import pytest
import torch
from pydantic import TypeAdapter
from sklearn.metrics import f1_score

from greedy import GreedyClassifier
from greedy_core.datasets.prepare import prepare
from greedy_core.datasets.spec import DataSpec
from greedy_core.errors import InputError
from greedy_core.finetune.shared.cut_off import best_cut_off
from greedy_core.model import Model
from greedy_core.task import StoredTask, fit_task
from tests.support.tags import FLAGS, tickets
from tests.support.texts import messages, text_encoder


def flags_of(task, labels):
    return task.encode(pd.Series(labels)).targets.int().tolist()


@pytest.mark.parametrize("both", ["a|b", "b | A", "a;b", "a, b", "['a', 'b']", "a|b|a|"])
def test_tags_are_read_however_they_are_joined(both):
    task = fit_task(pd.Series(["a", "a", "b", both, "None"]), "multilabel")
    assert task.tags == ("a", "b")
    assert flags_of(task, [both, "b", "none"]) == [[1, 1], [0, 1], [0, 0]]


def test_lists_are_tags_and_a_tree_of_classes_is_not():
    assert fit_task(pd.Series([["a"], ["b"], ["a", "b"], [], None])).tags == ("a", "b")
    assert fit_task(pd.Series(["bill|refund", "bill|late", "card|lost"])).name == "classification"


def test_a_new_set_of_tags_leaves_the_stored_ones_in_their_places():
    task = fit_task(pd.Series(["a|b", "b", "c"]))
    values = task.encode(pd.Series(["a|b", "c"])).values
    opened = TypeAdapter(StoredTask).validate_python(task.model_dump())
    assert flags_of(opened, ["a|c"]) == [[1, 0, 1]]
    assert torch.equal(opened.targets(values), task.targets(values))


def test_its_figures_are_scikit_learns_and_an_unknown_tag_is_a_miss():
    table = tickets(200)
    task = fit_task(table["tags"].str.replace("urgent", "none"), "multilabel")
    notes = []
    truth = task.encode(table["tags"], notes).values.numpy()
    outputs = np.random.default_rng(0).random((200, 2))
    predicted = np.column_stack([outputs >= 0.5, np.zeros(200)])
    metrics = task.metrics(outputs, truth)
    assert metrics["micro_f1"] == pytest.approx(f1_score(table[FLAGS], predicted, average="micro"))
    assert metrics["error"] == pytest.approx(1 - f1_score(table[FLAGS], predicted, average="samples", zero_division=1))
    assert '"urgent"' in notes[0]


def test_the_cut_off_of_true_probabilities_is_half_the_best_f1():
    generator = torch.Generator().manual_seed(0)
    log_odds = 2 * torch.randn(200_000, generator=generator) - 3
    targets = torch.bernoulli(log_odds.sigmoid(), generator=generator)
    middle = best_cut_off(log_odds, targets)[0]
    assert float(middle.sigmoid()) == pytest.approx(f1_score(targets, log_odds >= middle) / 2, abs=0.04)


def test_flags_may_be_words_or_crosses_and_an_empty_row_of_them_is_no_label(tmp_path):
    (tmp_path / "a.csv").write_text("size,Late,urgent\n1,yes,no\n2,x,X\n3,,\n4,0,0\n5,,1\n")
    spec = DataSpec(root=str(tmp_path), train="a.csv", target=["late", "urgent"])
    labels = prepare(spec, tmp_path / "data", seed=0).labels
    assert labels.known.tolist() == [0, 1, 3, 4]
    assert labels.given.targets.tolist() == [[1, 0], [1, 1], [0, 0], [0, 1]]
    (tmp_path / "a.csv").write_text("size,late,urgent\n1,1,0\n2,maybe,1\n")
    with pytest.raises(InputError, match='row 3, column "late": a flag should be'):
        prepare(spec, tmp_path / "data", seed=0)


@pytest.mark.parametrize("finetune", ["linear", "knn", "backprop", {"kind": "semi_supervised", "epochs": 60}])
def test_the_classifier_takes_a_column_for_each_tag(finetune, tmp_path):
    table = tickets(400)
    rows, flags = table[["amount", "days"]], table[FLAGS].astype(float)
    given = flags[:300].where(pd.Series(flags.index[:300] < 120), axis=0)
    layers = [{"kind": "autoencoder", "units": 16, "epochs": 10}]
    classifier = GreedyClassifier(layers, finetune=finetune, random_state=0).fit(rows[:300], given)
    assert f1_score(flags[300:], classifier.predict(rows[300:]), average="micro") > 0.8
    assert classifier.score(rows[300:], flags[300:]) > 0.7
    classifier.model_.save(tmp_path)
    pd.testing.assert_frame_equal(Model.load(tmp_path).predict(rows), classifier.model_.predict(rows))


def test_a_published_encoder_learns_the_words_of_the_data(tmp_path):
    table = messages(120)
    layers = [{"kind": "hub", "model": text_encoder(tmp_path / "encoder"), "words": 12}]
    flags = pd.get_dummies(table["topic"]).astype(int)
    classifier = GreedyClassifier(layers, finetune="linear", column_types={"text": "text"}).fit(table[["text"]], flags)
    assert classifier.score(table[["text"]], flags) > 0.9
    classifier.model_.save(tmp_path / "model")
    codes = Model.load(tmp_path / "model").embed(pd.DataFrame({"text": [table["text"][0], ""]}))
    assert codes.shape[1] == classifier.model_.stack.top.settings.units + 12
    np.testing.assert_allclose(codes[:1], classifier.model_.embed(table[["text"]])[:1], atol=1e-4)
