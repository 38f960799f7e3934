"""Each tuned step equals its plain reference, with each set of kernels."""

import pytest
import torch
from torch.nn.functional import cross_entropy
from torch.testing import assert_close

from greedy_core.datasets.dataset import Dataset
from greedy_core.features.layout import Layout
from greedy_core.finetune.shared.supervision import Noise, SupervisedStep, Supervision
from greedy_core.learners.base import Lesson
from greedy_core.randomness import Random
from greedy_core.task import numbered
from greedy_core.task.labels import Labels, Targets
from greedy_core.training import native
from greedy_core.training.chain import Chain, Dense
from greedy_core.training.kernels import Kernels, KeyedKernels
from greedy_core.training.optimiser import Optimiser, Training
from tests.support.toy import random_layer, random_rows

BINARY, MIXED = Layout(bernoulli=38), Layout(gaussian=21, bernoulli=10, softmax=(3, 4))
ROWS = torch.arange(50)


@pytest.fixture(params=["torch-float32", "torch-bfloat16", "native-float32", "native-bfloat16"])
def kernels(request):
    kind, precision = request.param.split("-")
    dtype = getattr(torch, precision)
    return Kernels("cpu", dtype) if kind == "torch" else native.NativeKernels(native.build(dtype), dtype)


def assert_near(found, expected, kernels, loose=0.03):
    """bf16 keeps three digits, and may flip a draw that falls on the edge."""
    assert (found.float() - expected).norm() <= (1e-4 if kernels.dtype == torch.float32 else loose) * expected.norm()


def gradients(optimiser, scale=1 / 50):
    """Those of the first step, read back from Adam's running mean: a fused update never stores them."""
    return {name: mean / (1 - optimiser.settings.momentum) / scale for name, mean in optimiser.means.items()}


def one_step(layer, kernels, rows):
    step = layer.to("cpu").step(kernels, Lesson(Dataset.of(rows, layer.layout)))
    kernels.reseed(3)
    step(rows.to(kernels.dtype, copy=True), ROWS, 0.5)
    kernels.reseed(3)
    return gradients(step.optimiser)


@pytest.mark.parametrize(
    ("layout", "options"),
    [
        (BINARY, {}),
        (Layout(bernoulli=37), {}),
        (BINARY, {"gibbs_steps": 3}),
        (BINARY, {"persistent": True}),
        (BINARY, {"sparsity": 0.1, "centring": True}),
        (BINARY, {"doubling": "both"}),
        (BINARY, {"hidden": "linear", "doubling": "up"}),
        (MIXED, {"hidden": "rectified", "gibbs_steps": 2}),
    ],
    ids=str,
)
def test_the_rbm_step(kernels, layout, options):
    rbm, rows = random_layer("rbm", 22, layout, scale=0.1, weight_decay=0, **options), random_rows(layout, 50)
    found = one_step(rbm, kernels, rows)
    chains = torch.zeros(50, 22) if options.get("persistent") else None
    for name, expected in rbm.reference_gradients(rows, kernels, chains).items():
        assert_near(found[name], expected, kernels, loose=0.15)


@pytest.mark.parametrize(
    ("layout", "options"),
    [(BINARY, {}), (MIXED, {"tied": False, "noise": "swap"}), (MIXED, {"activation": "linear", "noise": "gaussian"})],
    ids=str,
)
def test_the_autoencoder_step(kernels, layout, options):
    layer, rows = random_layer("autoencoder", 22, layout, scale=0.2, **options), random_rows(layout, 50)
    found = one_step(layer, kernels, rows)
    leaves = {name: tensor.requires_grad_() for name, tensor in layer.tensors.items()}
    layer.loss(rows, kernels).sum().backward()
    for name, leaf in leaves.items():
        assert_near(found[name], leaf.grad, kernels, loose=0.08)


@pytest.mark.parametrize(("layout", "activation", "classes"), [(BINARY, "sigmoid", 3), (MIXED, "relu", 0)], ids=str)
def test_the_supervised_step(kernels, layout, activation, classes):
    layer = random_layer("supervised", 22, layout, scale=0.2, activation=activation)
    rows, labels = random_rows(layout, 50), Labels((ROWS % 3).float(), numbered(classes))
    step = layer.to("cpu").step(kernels, Lesson(Dataset.of(rows, layout), labels))
    head = {"head": Random(0).normal((labels.task.outputs, 22)), "head_bias": torch.zeros(labels.task.outputs)}
    step.optimiser.weights["head"].copy_(head["head"])
    kernels.reseed(3)
    step(rows.to(kernels.dtype, copy=True), ROWS, 0.5)

    kernels.reseed(3)
    leaves = {name: tensor.requires_grad_() for name, tensor in (layer.tensors | head).items()}
    code = layer.encode(rows)
    outputs = kernels.dropout(code, layer.settings.dropout) @ head["head"].T + head["head_bias"]
    (labels.loss(outputs) + layout.loss(layer.visible_input(code.detach()), rows)).sum().backward()
    for name, found in (gradients(step.optimiser) | gradients(step.decoding)).items():
        assert_near(found, leaves[name].grad, kernels, loose=0.1)


@pytest.mark.parametrize("classes", [3, 0])
def test_the_adversarial_step_trains_on_rows_moved_up_the_slope_of_their_loss(kernels, classes, monkeypatch):
    monkeypatch.setattr(Training, "kernels", lambda *_, **__: kernels)
    rows, labels = random_rows(BINARY, 50), Labels((ROWS % 3).float(), numbered(classes))
    layer = random_layer("rbm", 22, BINARY, scale=0.3)
    head = Dense({"weight": Random(0).normal((labels.task.outputs, 22)), "bias": torch.zeros(labels.task.outputs)})
    settings = Supervision(epochs=1, learning_rate=0.1)
    chain = Chain([layer, head], settings, 50, torch.device("cpu"))
    SupervisedStep(chain, labels, Noise(radius=2), settings)(rows.to(kernels.dtype, copy=True), ROWS, 0.5)

    (slope,) = torch.autograd.grad(labels.loss(head.encode(layer.encode(rows.requires_grad_()))).sum(), rows)
    moved, weight = rows.detach() + 2 * slope / slope.norm(dim=1, keepdim=True), layer.weight.requires_grad_()
    (expected,) = torch.autograd.grad(labels.loss(head.encode(layer.encode(moved))).sum(), weight)
    assert_near(gradients(chain.optimiser)["0.weight"], expected, kernels, loose=0.1)


@pytest.mark.parametrize("classes", [0, 2, 7, native.FEW_OUTPUTS + 1])
def test_a_pass_through_the_head(kernels, classes):
    random = Random(0)
    labels = Labels(random.integers(classes or 5, [80]).float(), numbered(classes))
    rows = random.integers(80, [50])
    row_weights = random.uniform([80])
    code = random.normal((50, 403)).to(kernels.dtype)
    weight = random.normal((labels.task.outputs, 403)) / 10
    bias = random.normal([labels.task.outputs])
    bias_gradient = torch.empty_like(bias)
    found = kernels.through_head(code, weight, bias, bias_gradient, Targets(labels, 0.1, row_weights), rows)

    leaves = [code.float().requires_grad_(), bias.requires_grad_()]
    outputs = leaves[0] @ weight.T + bias
    if classes:
        losses = cross_entropy(outputs, labels.values[rows].long(), reduction="none", label_smoothing=0.1)
    else:
        losses = labels.subset(rows).loss(outputs)
    gradients = torch.autograd.grad(losses @ row_weights[rows], [outputs, *leaves])
    for ours, expected in zip([*found, bias_gradient], [outputs, *gradients], strict=True):
        assert_near(ours, expected, kernels)


def mixed_links():
    return [
        random_layer("rbm", 21, Layout(bernoulli=37), scale=0.3),
        random_layer("sparse_coding", 9, Layout(bernoulli=21), iterations=4),
        random_layer("autoencoder", 8, Layout(gaussian=9)),
    ]


def quick_coders():
    first = random_layer("sparse_coding", 22, BINARY, scale=0.3).for_tuning(lambda: random_rows(BINARY, 50))
    second = random_layer("sparse_coding", 8, Layout(gaussian=22), scale=0.3, alpha=0.05)
    return [first, second.for_tuning(lambda: first.encode(random_rows(BINARY, 50)))]


def packable_links():
    return [random_layer("rbm", 22, BINARY, scale=0.3), random_layer("autoencoder", 8, Layout(bernoulli=22))]


@pytest.mark.parametrize("layers", [mixed_links, quick_coders, packable_links])
@pytest.mark.parametrize("dropout", [0, 0.3])
def test_the_chain(kernels, layers, dropout, monkeypatch):
    monkeypatch.setattr(Training, "kernels", lambda *_, **__: kernels)
    links = [*layers(), Dense({"weight": Random(0).normal((3, 8)), "bias": torch.zeros(3)})]
    count = 400  # enough that one row whose rounding crosses a threshold doesn't decide
    rows, direction = random_rows(links[0].layout, count), Random(1).normal((count, 3))
    chain = Chain(links, Training(epochs=1, learning_rate=0.1), count, torch.device("cpu"))
    kernels.reseed(3)
    outputs = chain.forward(rows.clone(), dropout, dropout)
    at_input = chain.backward(direction.clone(), inputs=True)

    kernels.reseed(3)
    values = rows.requires_grad_()
    for link in links:
        link.tensors["weight"].requires_grad_(), link.tensors["bias"].requires_grad_()
        values = link.encode(kernels.dropout(values, dropout))
    values.backward(direction)
    assert_near(outputs, values, kernels)
    chain.optimiser.step(0.5)
    loose = 0.4 if layers is quick_coders else 0.1  # each of their steps has a threshold that rounding may cross
    for name, found in gradients(chain.optimiser, scale=1).items():
        index, part = name.split(".")
        assert_near(found, links[int(index)].tensors[part].grad, kernels, loose)
    if not dropout:
        assert_near(at_input, rows.grad, kernels, loose)


@pytest.mark.parametrize(
    ("name", "decoupled", "peer"),
    [("adam", False, torch.optim.Adam), ("adam", True, torch.optim.AdamW), ("sgd", False, torch.optim.SGD)],
)
def test_the_optimiser_matches_torchs(kernels, name, decoupled, peer):
    random, settings = Random(0), Training(optimizer=name, learning_rate=0.01, weight_decay=0.1, schedule="constant")
    weight = random.normal((150, 131))
    expected = weight.clone().requires_grad_()
    ours = Optimiser({"weight": weight}, settings, kernels, decoupled)
    theirs = peer([expected], lr=0.01, weight_decay=0.1, **({"momentum": 0.9} if name == "sgd" else {}))
    for _ in range(5):
        expected.grad = ours.gradients["weight"].copy_(random.normal(weight.shape)).float() / 2
        ours.step(0.5, scale=0.5)
        theirs.step()
    assert_close(weight, expected.detach(), atol=1e-4, rtol=0)
    assert torch.equal(ours.working["weight"], weight.to(kernels.dtype))


def test_draws_are_uniform_and_independent(kernels):
    first, second = kernels.uniform([200_000]), kernels.uniform([200_000])
    assert_close(first.histc(20, 0, 1), torch.full((20,), 10_000.0), atol=400, rtol=0)
    assert_close(torch.stack([first[1:], first[:-1], second[1:]]).corrcoef(), torch.eye(3), atol=0.01, rtol=0)
    assert kernels.normal([200_000]).std() == pytest.approx(1, abs=0.01)


def test_only_long_jobs_compile_and_none_needs_a_compiler(monkeypatch):
    def choice(steps):
        return type(native.choose_kernels(torch.device("cpu"), weights=400_000, batch_size=100, steps=steps))

    assert (choice(100), choice(100_000)) == (Kernels, native.NativeKernels)
    monkeypatch.setenv("CC", "no-such-compiler")
    monkeypatch.setattr(native, "build", native.build.__wrapped__)
    assert choice(100_000) is KeyedKernels


@pytest.mark.parametrize("shape", [(), (0, 3), (300, 77)], ids=str)
def test_plain_torch_draws_the_very_numbers_of_the_compiled_kernels(shape):
    compiled, plain = native.NativeKernels(native.build(torch.float32), torch.float32), KeyedKernels(torch.float32)
    for seed in (0, 2**63 - 1):
        compiled.reseed(seed)
        plain.reseed(seed)
        assert torch.equal(plain.uniform(shape), compiled.uniform(shape))
        assert torch.equal(plain.normal(shape), compiled.normal(shape))


@pytest.mark.parametrize(
    ("compiler", "cause"),
    [("no-such-compiler", "No such file"), ("cc -include absent.h", "absent.h: No such"), ("false", "status 1")],
)
def test_a_failed_build_is_reported_with_its_cause(compiler, cause, monkeypatch, caplog):
    monkeypatch.setenv("CC", compiler)
    assert native.build.__wrapped__(torch.float32) is None
    assert cause in caplog.text
