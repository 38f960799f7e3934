"""Every learner and fine-tuner gives the same answers in a graph."""

import shutil

import numpy as np
import pandas as pd
import pytest
import torch

from greedy_core.errors import InputError
from greedy_core.export import operators
from greedy_core.export.check import answers_of_graph, open_session
from greedy_core.export.graph import Graph
from greedy_core.export.tracing import Traced
from greedy_core.export.whole import export
from greedy_core.model import Model
from greedy_core.stack import Stack
from tests.formats.test_formats import files_like, rows_of
from tests.support.brief import TunerJob
from tests.support.graphs import assert_same_answers, session_of
from tests.support.kinds import LEARNERS, TUNERS, name_of
from tests.support.tables import people, prepared, trained
from tests.support.toy import random_layer

NEW_PEOPLE = people(500)[200:]
PICTURES = np.random.default_rng(0).integers(0, 256, (100, 11, 9, 3), np.uint8)
QUICK = {"units": 6, "epochs": 1}


@pytest.fixture(scope="module", params=["churned", "income"])
def table(request, tmp_path_factory):
    return prepared(tmp_path_factory.mktemp("table"), train=people(), id="id", target=request.param)


@pytest.fixture(scope="module")
def pictures(tmp_path_factory):
    return prepared(tmp_path_factory.mktemp("pictures"), train=PICTURES[:60], labels=np.arange(60) % 3)


@pytest.mark.parametrize("options", LEARNERS, ids=name_of)
def test_a_learner_on_a_table(options, table):
    layer = random_layer(units=7, layout=table.train.layout, **options)
    assert_same_answers(Model(table.preprocessor, Stack((layer,))), NEW_PEOPLE)


@pytest.mark.parametrize("options", LEARNERS, ids=name_of)
def test_a_learner_on_patches(options, pictures):
    assert_same_answers(trained(pictures, [options | QUICK | {"patch": 3, "pool": 2}]), PICTURES[60:])


@pytest.mark.parametrize("finetune", [{"kind": "backprop", "frozen": False}, {"kind": "up_down"}], ids=name_of)
def test_a_convolutional_belief_net(finetune, pictures):
    layers = [{"kind": "rbm", "patch": 3, "pool": 2, "pooling": "probabilistic", **QUICK}, {"kind": "rbm", **QUICK}]
    assert_same_answers(trained(pictures, layers, finetune | {"epochs": 1}), PICTURES[60:])


@pytest.mark.parametrize("options", TUNERS, ids=name_of)
def test_a_fine_tuner(options, table):
    finetune = TunerJob(options, "table").settings().model_dump(mode="json", exclude_unset=True)
    assert_same_answers(trained(table, [{"kind": "rbm", **QUICK}] * 2, finetune), NEW_PEOPLE)


@pytest.mark.parametrize("kind", ["backprop", "semi_supervised"])
def test_tuned_sparse_coders(kind, table):
    layers = [{"kind": "sparse_coding", "iterations": 5, **QUICK}] * 2
    assert_same_answers(trained(table, layers, {"kind": kind, "epochs": 2}), NEW_PEOPLE)


def test_a_rows_neighbours_do_not_depend_on_its_batch(table):
    model = trained(table, [{"kind": "rbm", **QUICK}] * 2, {"kind": "knn"})
    features = torch.from_numpy(model.preprocessor.transform(NEW_PEOPLE))
    alone = torch.cat([model.tuned.predict(row) for row in features.split(1)])
    torch.testing.assert_close(alone, model.tuned.predict(features), atol=1e-4, rtol=0)


def test_a_head_with_no_layers(table):
    assert_same_answers(trained(table, [], {"kind": "linear", "epochs": 2}), NEW_PEOPLE)


def test_a_photo_is_averaged_with_its_mirror_image(pictures):
    layers = [
        {"kind": "kmeans", "patch": 3, "pool": 2, "normalise": False, **QUICK},
        {"kind": "kmeans", "patch": 2, **QUICK},
    ]
    model = trained(pictures, layers, {"kind": "linear", "disturbances": {"flip": True}})
    assert_same_answers(model, PICTURES[60:])


@pytest.mark.parametrize("archive", dict(files_like("models/*/model.json")), ids=lambda path: path.stem)
def test_models_that_any_release_stored(archive, tmp_path):
    shutil.unpack_archive(archive, tmp_path)
    for folder in tmp_path.glob("models/*"):
        model = Model.load(folder)
        if model.stack.embedding:
            continue
        rows = model.preprocessor.rows(rows_of(tmp_path, folder.name))
        if model.preprocessor.coding.kind == "array":
            rows = np.reshape(np.asarray(rows), (-1, *model.preprocessor.coding.shape))
        session = session_of(model)
        if model.tuned and model.tuned.settings.kind == "knn":
            # In float32, `predict` mistakes near neighbours for the nearest. The graph finds the true ones.
            model.tuned.weights["features"] = model.tuned.weights["features"].double()
        if model.preprocessor.coding.series:
            with pytest.raises(Exception, match="A series has a gap"):
                answers_of_graph(session, rows)
            rows = rows[np.asarray(pd.notna(rows)).reshape(len(rows), -1).all(axis=1)]
        assert_same_answers(model, rows, session)


def test_the_gaussians_tail_keeps_its_digits():
    graph = Graph()
    graph.output("tail", torch.special.log_ndtr(Traced.input(graph, "x", torch.float32)), torch.float32)
    values = torch.linspace(-30, 8, 1000)
    found = answers_of_graph(open_session(graph.finished({}).SerializeToString()), values.numpy())
    np.testing.assert_allclose(found["tail"], torch.special.log_ndtr(values.double()), rtol=2e-7, atol=1e-8)


def test_a_graph_that_answers_wrongly_is_refused(table, monkeypatch):
    monkeypatch.setitem(operators.OPERATORS, "sigmoid", operators.OPERATORS["relu"])
    with pytest.raises(InputError, match="`features` differs from the model's"):
        export(trained(table, [{"kind": "rbm", **QUICK}]))


def test_a_function_that_no_operator_stands_for_is_named(table, monkeypatch):
    monkeypatch.delitem(operators.OPERATORS, "sigmoid")
    with pytest.raises(InputError, match="torch's `sigmoid`"):
        export(trained(table, [{"kind": "rbm", **QUICK}]))
