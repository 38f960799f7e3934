"""What speed.py times. Each contestant trains on a problem and gives (seconds per epoch, quality).

Every one trains for two epochs and is timed on the second, so that none pays for warming up. Quality is measured on
held-out rows, and lower is better: squared reconstruction error, the error rate, or the lasso objective.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from pydantic import TypeAdapter
from sklearn.decomposition import MiniBatchDictionaryLearning
from sklearn.neural_network import BernoulliRBM
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, dropout, linear

from greedy_core.datasets.dataset import Dataset
from greedy_core.features.layout import Layout
from greedy_core.finetune import TunerSpec, fine_tune
from greedy_core.finetune.base import Tuned
from greedy_core.learners import LayerSpec, load_layer
from greedy_core.learners.base import Layer
from greedy_core.stack import train_layer, untrained
from greedy_core.task import numbered
from greedy_core.task.labels import Labels
from greedy_core.training.device import choose_device
from greedy_core.training.native import has_bf16
from greedy_core.training.session import Session

DEVICE = choose_device()
CLASSES, ALPHA, NOISE, DROPOUT, RATE = 10, 0.5, 0.3, 0.2, 0.003
Result = tuple[float, float | None]


@dataclass(frozen=True)
class Problem:
    train: Tensor
    labels: Tensor
    held: Tensor
    held_labels: Tensor
    units: int
    batch: int

    @property
    def inputs(self) -> int:
        return self.train.shape[1]

    @property
    def data(self) -> Dataset:
        return Dataset.of(self.train, Layout(bernoulli=self.inputs))

    @property
    def training(self) -> dict[str, object]:
        """The peers hold their rate, and one that fell to nothing within two epochs would learn half as much."""
        return {"batch_size": self.batch, "epochs": 2, "schedule": "constant"}

    def layer(self, kind: str, **options: object) -> dict[str, object]:
        return {"kind": kind, "units": self.units, **self.training, **options}

    def batches(self) -> list[Tensor]:
        return list(torch.randperm(len(self.train), device=DEVICE).split(self.batch))

    def squared_error(self, reconstruction: Tensor) -> float:
        return float((reconstruction.detach().cpu() - self.held).square().sum(dim=1).mean())

    def error(self, scores: Tensor) -> float:
        return float((scores.argmax(dim=1).cpu() != self.held_labels).float().mean())

    def objective(self, atoms: Tensor) -> float:
        """The lasso objective of a dictionary, with codes from the same long solve for every contestant."""
        mean, held = self.train.mean(dim=0), self.held[:300]
        settings = TypeAdapter(LayerSpec).validate_python(self.layer("sparse_coding", alpha=ALPHA, iterations=200))
        coder = settings.build(self.data.layout, {"weight": atoms, "bias": -atoms @ mean, "visible_bias": mean})
        code = coder.encode(held)
        return float((coder.visible_input(code) - held).square().sum() / 2 + ALPHA * code.abs().sum()) / len(held)


def timed(epoch: Callable[[], object], warm: bool = True) -> float:
    for _ in range(1 + warm):
        started = time.perf_counter()
        epoch()
        if DEVICE.type == "cuda":
            torch.cuda.synchronize()
    return time.perf_counter() - started


def bare_step(problem: Problem, products: str, dtype: torch.dtype | None = None) -> Callable[[], None]:
    """The step's products alone: Up, Down, Gradient, gradient of Both phases at once, and Square (units × units)."""
    dtype = dtype or (torch.bfloat16 if has_bf16(DEVICE) else torch.float32)
    rows, units, inputs = problem.batch, problem.units, problem.inputs
    shapes = (2 * rows, inputs), (2 * rows, units), (units, inputs), (units, units)
    v, h, w, square = (torch.rand(shape, device=DEVICE).to(dtype) for shape in shapes)
    operands = {
        "U": (v[:rows], w.T),
        "D": (h[:rows], w),
        "G": (h[:rows].T, v[:rows]),
        "B": (h.T, v),
        "S": (h[:rows], square),
    }
    step = [(*operands[name], torch.mm(*operands[name])) for name in products]

    def multiply() -> None:
        for left, right, out in step:
            torch.mm(left, right, out=out)

    return multiply


def floor(problem: Problem, products: str, dtype: torch.dtype | None = None) -> Result:
    multiply = bare_step(problem, products, dtype)
    return timed(lambda: [multiply() for _ in problem.batches()]), None


def greedy_rbm(problem: Problem) -> Result:
    """Through `greedy run`, with Prefect, MLflow and checkpoints at work. The time is the one that it logs."""
    with tempfile.TemporaryDirectory() as folder:
        np.save(Path(folder, "train.npy"), problem.train.numpy())
        spec = {"name": "speed", "data": {"train": "train.npy", "test_fraction": 0}, "layers": [problem.layer("rbm")]}
        Path(folder, "spec.json").write_text(json.dumps(spec))
        command = [sys.executable, "-m", "greedy_cli", "run", "spec.json", "--json"]
        # A store of its own, or the next round would reuse the layer.
        own = dict.fromkeys(("GREEDY_STORE", "PREFECT_API_URL", "MLFLOW_TRACKING_URI"), "") | {"GREEDY_HOME": folder}
        run = subprocess.run(command, cwd=folder, env=os.environ | own, capture_output=True, text=True, check=True)
        rbm = load_layer(Path(folder, json.loads(run.stdout)["layers"][0]["encoder"]).read_bytes())
    (seconds,) = re.findall(r"epoch 2/2.*\(([\d.]+) s\)", run.stderr)
    return float(seconds), problem.squared_error(rbm.decode(rbm.encode(problem.held)))


def trained_layer(problem: Problem, kind: str, session: Session) -> Layer:
    settings = TypeAdapter(LayerSpec).validate_python(problem.layer(kind))
    labels = Labels(problem.labels.float(), numbered(CLASSES))
    return train_layer(settings, problem.data, seed=0, labels=labels, session=session)


def greedy_layer(problem: Problem, kind: str) -> Result:
    session = Session()
    layer = trained_layer(problem, kind, session)
    quality = None if kind == "supervised" else problem.squared_error(layer.decode(layer.encode(problem.held)))
    return session.history[-1].seconds, quality


def sklearn_rbm(problem: Problem) -> Result:
    rbm, rows = BernoulliRBM(problem.units, batch_size=problem.batch, n_iter=2, random_state=0), problem.train.numpy()
    seconds = timed(lambda: rbm.fit(rows), warm=False) / 2
    logits = rbm.transform(problem.held.numpy()) @ rbm.components_ + rbm.intercept_visible_
    return seconds, problem.squared_error(torch.tensor(logits).sigmoid())


def learnergy_rbm(problem: Problem) -> Result:
    from learnergy.models.bernoulli import RBM

    rbm = RBM(problem.inputs, problem.units, use_gpu=DEVICE.type == "cuda")
    rows = torch.utils.data.TensorDataset(problem.train, problem.labels)
    seconds = timed(lambda: rbm.fit(rows, batch_size=problem.batch, epochs=1))
    return seconds, problem.squared_error(rbm.visible_sampling(rbm.hidden_sampling(problem.held.to(DEVICE))[0])[0])


def plain_loop(problem: Problem, network: nn.Module, loss: Callable[[Tensor, Tensor], Tensor]) -> float:
    """The loop of a PyTorch tutorial: float32, autograd and torch.optim.Adam."""
    optimiser = torch.optim.Adam(network.to(DEVICE).parameters(), RATE)
    features, labels = problem.train.to(DEVICE), problem.labels.to(DEVICE)

    def epoch() -> None:
        for rows in problem.batches():
            optimiser.zero_grad()
            loss(features[rows], labels[rows]).backward()
            optimiser.step()

    return timed(epoch)


class Tied(nn.Linear):
    def __init__(self, problem: Problem) -> None:
        super().__init__(problem.inputs, problem.units)
        self.visible_bias = nn.Parameter(problem.train.mean(dim=0).logit(eps=1e-3))

    def down(self, hidden: Tensor) -> Tensor:
        return linear(hidden, self.weight.T, self.visible_bias)

    def free_energy(self, visible: Tensor) -> Tensor:
        return -(visible @ self.visible_bias + nn.functional.softplus(self(visible)).sum(dim=1)).mean()


def plain_layer(problem: Problem, kind: str) -> Result:
    layer = Tied(problem)

    def loss(batch: Tensor, _: Tensor) -> Tensor:
        if kind == "autoencoder":
            return binary_cross_entropy_with_logits(layer.down(layer(dropout(batch, NOISE)).sigmoid()), batch)
        with torch.no_grad():
            model = layer.down(layer(batch).sigmoid().bernoulli()).sigmoid()
        return layer.free_energy(batch) - layer.free_energy(model)

    seconds = plain_loop(problem, layer, loss)
    return seconds, problem.squared_error(layer.down(layer(problem.held.to(DEVICE)).sigmoid()).sigmoid())


def plain_classifier(problem: Problem) -> Result:
    network = nn.Sequential(
        nn.Linear(problem.inputs, problem.units), nn.Sigmoid(), nn.Dropout(DROPOUT), nn.Linear(problem.units, CLASSES)
    )
    seconds = plain_loop(problem, network, lambda batch, labels: cross_entropy(network(batch), labels))
    return seconds, problem.error(network.eval()(problem.held.to(DEVICE)))


def fine_tuned(problem: Problem, session: Session) -> Tuned:
    stack = untrained([TypeAdapter(LayerSpec).validate_python(problem.layer("rbm"))], problem.data, seed=0)
    options = problem.training | {"dropout": DROPOUT, "validation_fraction": 0}
    settings = TypeAdapter(TunerSpec).validate_python({"kind": "backprop", **options})
    labels = Labels(problem.labels.float(), numbered(CLASSES))
    return fine_tune(settings, stack, problem.data, labels, seed=0, session=session)


def greedy_backprop(problem: Problem) -> Result:
    session = Session()
    tuned = fine_tuned(problem, session)
    return session.history[-1].seconds, problem.error(tuned.predict(problem.held))


def sklearn_dictionary(problem: Problem) -> Result:
    """One pass. A dictionary is judged by the time that it takes to reach an objective, so nothing is warmed up."""
    learner = MiniBatchDictionaryLearning(
        problem.units, alpha=ALPHA, batch_size=problem.batch, max_iter=1, tol=0, max_no_improvement=None, random_state=0
    )
    centred = (problem.train - problem.train.mean(dim=0)).numpy()
    return timed(lambda: learner.fit(centred), warm=False), problem.objective(torch.tensor(learner.components_))


def greedy_dictionary(problem: Problem, objective: float) -> Result:
    """The whole time of the shortest training that reaches `objective`."""
    for epochs in (1, 2, 3, 4, 6, 8):
        options = problem.layer("sparse_coding", alpha=ALPHA, iterations=20, epochs=epochs, schedule="cosine")
        started = time.perf_counter()
        coder = train_layer(TypeAdapter(LayerSpec).validate_python(options), problem.data, seed=0)
        result = time.perf_counter() - started, problem.objective(coder.weight)
        if result[1] <= objective:
            break
    return result
