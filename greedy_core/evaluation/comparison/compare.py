"""Does pretraining help on this data? Every method, on the same labels and the same scored rows."""

from collections.abc import Callable, Sequence
from itertools import takewhile

import numpy as np

from ...finetune.backprop import BackpropSettings
from ...finetune.base import TunerSettings
from ...learners.base import LayerSettings
from ...learners.embedding import Embedding
from ...learners.hub import Hub
from ...modalities import modality_of
from ...stack import Stack
from ...training.session import Session
from ..baselines import BASELINES, CATBOOST, TFIDF
from .bench import Bench
from .trials import MIN_LABELS, Design
from .verdict import NETWORKS, Comparison

CURVE_TRIALS = 2
CURVE_SHARES = (16, 4)  # of the labels: a sixteenth, and a quarter


def unsupervised(layers: Sequence[LayerSettings]) -> list[LayerSettings]:
    """List the layers that all repeats can share. Those from the first that sees labels must be trained for each."""
    return list(takewhile(lambda layer: not layer.needs_labels, layers))


def compare(
    design: Design,
    layers: Sequence[LayerSettings],
    finetune: TunerSettings | None,
    shared: Stack,
    *,
    baselines: Sequence[str] = BASELINES,
    session: Session | None = None,
    progress: Callable[[str], None] = lambda line: None,
) -> Comparison:
    """Fit and score every method in every trial of the design.

    `shared` is the pretrained `unsupervised(layers)`.
    """
    notes = list(design.notes)
    unencoded = design
    if embedding := shared.embedding:
        notes.append(
            f"Every method but TF-IDF starts from the output of layer 1 (`{embedding.settings.kind}`), "
            "so the verdict is about the layers above it."
        )
        design = design.encoded_by(embedding)
        layers = layers[1:]
        shared = shared.tunable
        baselines = _rivals_on(embedding, baselines)
    shaped = any(layer.convolutional for layer in layers)
    if shaped and not modality_of(design.train.layout).suits_boosting:
        baselines = _without_boosting(baselines)
    if own := modality_of(design.train.layout).own_baseline(design.train.layout):
        baselines = [own.name, *baselines]
    if finetune is None or not finetune.can_predict:
        finetune = BackpropSettings(kind="backprop")
        notes.append("The spec has no fine-tuner that predicts, so the networks are fine-tuned by `backprop`.")
    elif layers and not shaped and not finetune.tunes_layers:
        notes.append(f"`{finetune.kind}` leaves the layers frozen, so the network from scratch has random features.")
    if not layers:
        notes.append("The spec has no layers to train, so both networks are the same head: only its rivals can differ.")
    bench = Bench(design, unencoded, layers, finetune, shared, session or Session(), progress)
    trials = design.trials

    # A convolutional stack has no decoder to train jointly, and random filters are its strongest control.
    controls = ["untrained" if shaped else "joint"] if layers else []
    methods = (*NETWORKS, *controls, *baselines)
    outcomes = [{method: bench.run(method, trial) for method in methods} for trial in trials]
    losses = {method: np.stack([outcome[method].losses for outcome in outcomes]) for method in methods}

    labels = min(len(trial.labels.known) for trial in trials)
    few = trials[:CURVE_TRIALS]
    fewest = max(MIN_LABELS, design.truth.task.outputs)
    budgets = [labels // share for share in CURVE_SHARES if labels // share >= fewest]
    if shaped:
        budgets = []  # each would cost as much again as the whole table
    rival = min(baselines, key=lambda method: np.nanmean(losses[method]))
    by_labels = {}
    for method in (*NETWORKS, rival):
        by_labels[method] = {budget: bench.error_with_budget(method, few, budget) for budget in budgets}
        by_labels[method][labels] = bench.error(list(losses[method][: len(few)]))
    by_depth = {} if shaped else {method: bench.probe(method, few) for method in NETWORKS}
    return Comparison(
        losses=losses,
        guess=np.stack([bench.guess(trial) for trial in trials]),
        truth=design.truth,
        training_errors={
            method: np.array([bench.error([outcome[method].training_losses]) for outcome in outcomes])
            for method in NETWORKS
        },
        labels=labels,
        cross_validated=design.cross_validated,
        by_labels=by_labels,
        by_depth=by_depth,
        notes=notes,
    )


def _rivals_on(embedding: Embedding, baselines: Sequence[str]) -> list[str]:
    rivals = ["encoder_linear" if name == "linear" and isinstance(embedding, Hub) else name for name in baselines]
    if not embedding.output_layout.sources:  # with no columns beside the code, boosting only takes long
        rivals = _without_boosting(rivals)
    return [*rivals, TFIDF] if embedding.layout.texts else rivals


def _without_boosting(baselines: Sequence[str]) -> list[str]:
    """Boosted trees take minutes on thousands of pixels or codes, and nobody would pick them for those."""
    return [name for name in baselines if name not in ("boosted_trees", CATBOOST)]
