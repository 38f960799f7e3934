"""The fine-tuners, T."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

from pydantic import Field
from torch import Tensor

from ..datasets.dataset import Dataset
from ..stack import Stack
from ..task.base import Task
from ..task.labels import Labels
from ..training.device import within_gpu_memory
from ..training.session import Session
from .autoencoder import UnrolledSettings
from .backprop import BackpropSettings
from .base import Tuned, TunerSettings
from .dbm import DBMSettings
from .knn import KNNSettings
from .linear import LinearSettings, SelfTrainingSettings
from .semi_supervised.settings import SemiSupervisedSettings
from .shared.cut_off import CUT_OFF, WithCutOff, choose_cut_off
from .shared.on_embedding import OnEmbedding
from .up_down import UpDownSettings

TunerSpec = Annotated[
    BackpropSettings
    | LinearSettings
    | KNNSettings
    | SemiSupervisedSettings
    | SelfTrainingSettings
    | UnrolledSettings
    | UpDownSettings
    | DBMSettings,
    Field(discriminator="kind"),
]


def fine_tune(
    settings: TunerSettings,
    stack: Stack,
    data: Dataset,
    labels: Labels | None,
    *,
    seed: int,
    session: Session | None = None,
) -> Tuned:
    """f ← T(f, X, Y), on the raw X and through all layers but an embedding."""
    settings.adapt([layer.settings for layer in stack.layers])  # only to refuse: the layers stay as they are
    settings.check(labels)
    session = session or Session()
    if embedding := stack.embedding:
        with TemporaryDirectory() as folder:
            codes = data.map(embedding.running_on(session.device).encode, embedding.output_layout, Path(folder))
            return OnEmbedding.of(stack, fine_tune(settings, stack.tunable, codes, labels, seed=seed, session=session))
    if not (labels and labels.task.has_cut_off and settings.can_predict):
        return _fit(settings, stack, data, labels, seed, session)
    is_cheap = not (settings.may_tune_layers or stack.shaped)

    def fit(rows: Dataset, visible: Labels, own: Session) -> Tuned:
        return _fit(settings, stack, rows, visible, seed, own)

    cut_off = choose_cut_off(fit, data, labels, is_cheap, seed, session)
    return WithCutOff.of(fit(data, labels, session), cut_off)


def _fit(
    settings: TunerSettings, stack: Stack, data: Dataset, labels: Labels | None, seed: int, session: Session
) -> Tuned:
    start = stack.for_tuning(data) if settings.may_tune_layers else stack
    with within_gpu_memory("Fine-tuning", "Lower its batch_size, or the layers' units."):
        tuned = settings.fit(start, data, labels, seed=seed, session=session)
    # The result is kept over the pretrained stack, so its weights must hold whatever the start added to that.
    added = start.tensors_new_to(stack)
    return settings.restore(stack, tuned.task, added | tuned.tensors()) if added else tuned


def restore(settings: TunerSettings, stack: Stack, task: Task | None, tensors: dict[str, Tensor]) -> Tuned:
    """Rebuild what `fine_tune` gave, from the pretrained stack and the result's `tensors()`."""
    tuned = settings.restore(stack.tunable, task, {name: own for name, own in tensors.items() if name != CUT_OFF})
    if CUT_OFF in tensors:
        tuned = WithCutOff.of(tuned, tensors[CUT_OFF])
    return OnEmbedding.of(stack, tuned) if stack.embedding else tuned
