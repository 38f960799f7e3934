"""The CUDA path, on a pretend GPU. The contract suites run every learner and fine-tuner on it."""

from contextlib import contextmanager
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from greedy.estimators import GreedyTransformer
from greedy_core import stack as stack_module
from greedy_core.datasets import dataset
from greedy_core.errors import InputError
from greedy_core.evaluation.comparison.joint_pretraining import pretrain_jointly
from greedy_core.features.layout import Layout
from greedy_core.finetune import TunerSpec, fine_tune
from greedy_core.finetune.shared.joint import JointSettings
from greedy_core.generative import likelihood, log_likelihood, sample, sample_by_class, sampling
from greedy_core.probe import linear
from greedy_core.randomness import Random
from greedy_core.stack import pretrain, train_layer
from greedy_core.task import numbered
from greedy_core.training import graphs
from greedy_core.training.device import choose_device
from greedy_core.training.session import Session
from tests.support.boltzmann import model_of, random_rbm, random_stack, random_tuned
from tests.support.brief import problem
from tests.support.kinds import members
from tests.support.pretend_gpu import CPU, pretend_gpu
from tests.support.tables import prepared, trained
from tests.support.toy import layer_settings, random_rows, tuner_settings

DATA, LABELS = problem("bits")
MIXED = Layout(gaussian=1, bernoulli=1, softmax=(2,))
MODELS = {
    "rbm": model_of(random_rbm(MIXED, 3, scale=0.3, hidden="rectified")),
    "dbn": model_of(random_rbm(MIXED, 3), *random_stack(3, 3, 2).layers),
    **{
        f"{kind}, {classes} classes": random_tuned(tuner_settings(kind), random_stack(4, 3, 4), classes)
        for kind, settings in members(TunerSpec).items()
        if issubclass(settings, JointSettings)
        for classes in (None, 0, 3)
    },
}


def assert_same_on_a_gpu(work):
    with pretend_gpu("cpu") as gpu:
        expected = work()
    assert set(gpu.operations) == {"cpu"}
    with pretend_gpu("cuda:1") as gpu:
        found = work()
    assert gpu.operations["cuda:1"] > 10
    assert not gpu.operations["cuda:0"]
    assert_close(found, expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("misuse", "complaint"),
    [
        (lambda x: x + torch.ones(2), "cpu and cuda:1"),
        (lambda x: x + x.to("cuda"), "cuda:0 and cuda:1"),
        (lambda x: torch.ones(2)[x.long()], "cpu and cuda:1"),
        (lambda x: torch.tensor(0.0).add_(x.sum()), "cpu and cuda:1"),
        (lambda x: torch.rand(2, generator=torch.Generator(), device=x.device), "generator on cpu"),
        (lambda x: torch.rand(2, generator=torch.Generator(x.device)), "generator on cuda:1"),
        (lambda x: x.numpy(), "can't convert"),
    ],
)
def test_the_pretend_gpu_refuses_what_cuda_refuses(misuse, complaint):
    with pretend_gpu(), pytest.raises((RuntimeError, TypeError), match=complaint):
        misuse(torch.ones(2, device="cuda:1"))


@pytest.mark.parametrize("name", MODELS)
def test_samples_are_the_same_on_a_gpu(name, monkeypatch):
    model = MODELS[name]
    has_classes = bool(model.tuned and model.tuned.task and model.tuned.task.classes)
    given = random_rows(model.stack.layers[0].layout, 1), torch.tensor([[True, True, False, False]])

    def draw():
        samples = [sample(model, 60, steps=3), sample(model, 3, steps=3, given=given, label=1 if has_classes else None)]
        with monkeypatch.context() as patch:
            patch.setattr(sampling, "SMALL", 0)
            return samples + (sample_by_class(model, 2, steps=3) if has_classes else [sample(model, 3, steps=3)])

    assert_same_on_a_gpu(draw)


def test_classes_drawn_by_their_shares_are_the_same_on_a_gpu(monkeypatch):
    monkeypatch.setattr(sampling, "SMALL", 0)
    stack = random_stack(12, 4, 3, scale=0.3)
    tuned = fine_tune(tuner_settings("up_down", epochs=1), stack, DATA, LABELS, seed=0)
    assert tuned.class_shares is not None
    assert_same_on_a_gpu(lambda: [sample(SimpleNamespace(stack=stack, tuned=tuned), 20, steps=3)])


@pytest.mark.parametrize("dense", [0, 2])
def test_a_convolutional_belief_net_is_the_same_on_a_gpu(dense, monkeypatch):
    monkeypatch.setattr(sampling, "SMALL", 0)
    data = dataset.Dataset.of(DATA.head(DATA.rows), Layout(bernoulli=12, shape=(6, 2)))
    convolution = layer_settings("rbm", 3, patch=2, pool=2, pooling="probabilistic", epochs=1)
    given = data.head(1), (torch.arange(12) < 6)[None]

    def draw():
        stack = pretrain([convolution, convolution, *[layer_settings("rbm", 4, epochs=1)] * dense], data, seed=0)
        tuned = fine_tune(tuner_settings("up_down", epochs=1), stack, data, LABELS, seed=0) if dense else None
        model = SimpleNamespace(stack=stack, tuned=tuned)
        return [stack.top.weight, sample(model, 3, steps=3), sample(model, 3, steps=3, given=given)]

    assert_same_on_a_gpu(draw)


def test_the_probe_uploads_its_codes_once(monkeypatch):
    monkeypatch.setattr(linear, "EXACT_ROWS", 0)
    layout = Layout(gaussian=1600)
    codes = dataset.Dataset.of(Random(0).normal([400, 1600]), layout)
    targets, weights = torch.eye(2).repeat(200, 1), torch.ones(400)

    def heads(device):
        probe = linear.Probe(codes.head(400), layout, numbered(2), device)
        return [probe.fit(codes, targets, weights, [penalty])[0].tensors for penalty in (1, 0.1)]

    with pretend_gpu() as gpu:
        found = heads(choose_device())
    assert 1 <= gpu.uploaded / (400 * 1600) < 1.5
    assert_close(found, heads(CPU), atol=1e-3, rtol=1e-3)


def test_a_heavy_model_answers_many_rows_on_the_gpu(tmp_path, monkeypatch):
    pictures = np.random.default_rng(0).integers(0, 256, (40, 8, 8, 3), np.uint8)
    data = prepared(tmp_path, train=pictures, labels=np.arange(40) % 2)
    model = trained(data, [{"kind": "kmeans", "units": 8, "patch": 3, "pool": 2, "epochs": 1}], {"kind": "linear"})
    with pretend_gpu():
        assert model.on_best_device() is model  # it is too light to be worth the trip
    monkeypatch.setattr(stack_module, "HEAVY_COST", 1)
    assert_same_on_a_gpu(lambda: model.on_best_device().predict(pictures).iloc[:, 1:].to_numpy(copy=True))
    assert_same_on_a_gpu(lambda: model.on_best_device().embed(pictures).to_numpy(copy=True))


def test_a_classifier_picks_the_same_samples_on_a_gpu():
    stack = random_stack(12, 4, 3, scale=0.3)
    model = SimpleNamespace(stack=stack, tuned=fine_tune(tuner_settings("knn"), stack, DATA, LABELS, seed=0))
    assert_same_on_a_gpu(lambda: [sample(model, 2, label=1, steps=3), *sample_by_class(model, 2, steps=3)])


@pytest.mark.parametrize("name", [name for name in MODELS if "None" not in name])
def test_the_likelihood_is_the_same_on_a_gpu(name, monkeypatch):
    monkeypatch.setattr(likelihood, "DRAWS", 10)
    rows = random_rows(MODELS[name].stack.layers[0].layout, 5)
    assert_same_on_a_gpu(lambda: log_likelihood(MODELS[name], rows, chains=4, steps=2))


def test_streamed_rows_and_joint_pretraining_are_the_same_on_a_gpu(monkeypatch):
    for name, size in {"RESIDENT_BYTES": 0, "WINDOW_BYTES": 2000, "GROUP_BYTES": 200}.items():
        monkeypatch.setattr(dataset, name, size)
    layers = [layer_settings("autoencoder", 4, epochs=1, noise="swap"), layer_settings("sparse_coding", 3, epochs=1)]
    assert_same_on_a_gpu(lambda: pretrain_jointly(layers, DATA, seed=0, session=Session()).top.tensors)


def test_an_estimator_obeys_the_device():
    estimator = GreedyTransformer(layers=[{"kind": "rbm", "units": 3, "epochs": 1}], random_state=0)
    assert_same_on_a_gpu(lambda: estimator.fit_transform(DATA.head(20).numpy()))


@pytest.mark.parametrize(("wanted", "chosen"), [("", "cuda"), ("auto", "cuda"), ("cpu", "cpu"), ("cuda:1", "cuda:1")])
def test_the_device_is_the_one_named(wanted, chosen):
    with pretend_gpu(wanted):
        assert choose_device() == torch.device(chosen)
        assert choose_device(card=1) == (CPU if wanted == "cpu" else torch.device("cuda:1"))


@pytest.mark.parametrize(
    ("wanted", "cause"), [("gpu", "no device"), ("cuda:-1", "no device"), ("cuda:64", "can't use")]
)
def test_a_device_that_cannot_be_used_is_refused(wanted, cause, monkeypatch):
    monkeypatch.setenv("GREEDY_DEVICE", wanted)
    with pytest.raises(InputError, match=f"GREEDY_DEVICE is .*{cause}"):
        sample(MODELS["dbn"], 1)


WORK = {
    "layer 1": lambda: train_layer(layer_settings("rbm", 4), DATA, seed=0),
    "Fine-tuning": lambda: fine_tune(tuner_settings("backprop"), random_stack(12, 4), DATA, LABELS, seed=0),
    "Joint pretraining": lambda: pretrain_jointly([layer_settings("rbm", 4)], DATA, seed=0, session=Session()),
    "Sampling": lambda: sample(MODELS["dbn"], 1),
    "The likelihood": lambda: log_likelihood(MODELS["dbn"], random_rows(MIXED, 2)),
}


@pytest.mark.parametrize("name", WORK)
def test_running_out_of_memory_during_set_up_gives_one_message(name):
    with pretend_gpu() as gpu, pytest.raises(InputError, match=f"^{name} ran out of GPU memory"):
        gpu.full = True
        WORK[name]()


def test_a_graph_is_captured_and_replayed_on_its_tensors_card(monkeypatch):
    """Only a real GPU can capture, so this stands in for torch's graph, and notes the current card at each call."""
    cards, seen = ["cuda:0"], []

    @contextmanager
    def current(device):
        cards.append(str(device))
        yield
        cards.pop()

    @contextmanager
    def capture(graph, stream="cuda:0"):
        seen.extend([cards[-1], stream])
        yield

    graph = Mock(replay=lambda: seen.append(cards[-1]))
    for name, value in {"device": current, "graph": capture, "Stream": str, "CUDAGraph": lambda: graph}.items():
        monkeypatch.setattr(torch.cuda, name, value)
    with pretend_gpu():
        replay = graphs.Replay(torch.neg, Random(0, "cuda:1"))
        for _ in range(graphs.WARM_UP_CALLS + 2):
            replay(torch.ones(2, device="cuda:1"))
    assert seen == ["cuda:1"] * 4
