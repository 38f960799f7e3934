"""What every fine-tuner must do."""

import pytest
import safetensors.torch
import torch

from greedy_core.errors import InputError
from greedy_core.finetune import fine_tune
from greedy_core.stack import pretrain
from greedy_core.task import numbered
from greedy_core.task.labels import Labels
from greedy_core.training.session import Session
from tests.support.brief import TunerJob, check_in_bf16_on_a_gpu, check_on_a_gpu
from tests.support.kinds import TUNERS, name_of
from tests.support.toy import killed_and_resumed, layer_settings, prototypes, tuner_settings

SUPERVISED = [options for options in TUNERS if tuner_settings(**options).needs_labels]
DATA, LABELS = prototypes()
FRESH, FRESH_LABELS = prototypes(seed=1)
ROWS = FRESH.head(300)


def each(tuners):
    return pytest.mark.parametrize("options", tuners, ids=name_of)


@pytest.fixture(scope="module")
def stack():
    return pretrain([layer_settings("rbm", units, epochs=30, batch_size=30) for units in (16, 12)], DATA, seed=0)


def fit(options, stack, labels=LABELS, session=None):
    return fine_tune(tuner_settings(**options), stack, DATA, labels, seed=0, session=session)


def outputs(tuned):
    return [tuned.encode(ROWS), tuned.reconstruct(ROWS), *([tuned.predict(ROWS)] if tuned.predicts else [])]


def same(one, other):
    return all(torch.equal(a, b) for a, b in zip(outputs(one), outputs(other), strict=True))


@each(TUNERS)
def test_it_learns_and_leaves_the_stack_alone(options, stack):
    before = [layer.to_bytes() for layer in stack.layers]
    tuned = fit(options, stack)
    assert [layer.to_bytes() for layer in stack.layers] == before
    if tuned.predicts:
        assert (tuned.predict(ROWS).argmax(dim=1) != FRESH_LABELS.values).float().mean() < 0.05
        torch.testing.assert_close(tuned.predict(ROWS).sum(dim=1), torch.ones(300))
    else:
        assert (tuned.reconstruct(ROWS) - ROWS).square().mean() < (stack.reconstruct(ROWS) - ROWS).square().mean()


@each(TUNERS)
def test_it_is_deterministic_and_resumes(options, stack):
    session = Session()
    whole = fit(options, stack, session=session)
    assert same(fit(options, stack), whole)
    for fatal in {1, len(session.history) - 1} if session.history else ():
        resumed, epochs = killed_and_resumed(lambda session: fit(options, stack, session=session), fatal)
        assert same(resumed, whole)
        assert len(epochs) == len(session.history) - fatal


@each(TUNERS)
def test_it_survives_saving_and_loading(options, stack):
    tuned = fit(options, stack)
    content = safetensors.torch.save({name: tensor.contiguous().clone() for name, tensor in tuned.tensors().items()})
    settings = tuner_settings(**tuned.settings.model_dump(mode="json"))
    assert same(settings.restore(stack, tuned.task, safetensors.torch.load(content)), tuned)


@each(SUPERVISED)
def test_it_regresses_and_skips_unlabelled_rows(options, stack):
    values = LABELS.values - 1
    values[::2] = torch.nan
    predicted = fit(options, stack, Labels(values, numbered(0))).predict(ROWS)
    assert (predicted[:, 0] - (FRESH_LABELS.values - 1)).square().mean() < 0.1


@each(SUPERVISED)
def test_it_refuses_to_start_without_labels(options, stack):
    with pytest.raises(InputError, match="needs labels"):
        fit(options, stack, labels=None)


@each(TUNERS)
def test_a_gpu_gives_the_same_weights(options):
    check_on_a_gpu(TunerJob(options, "table"))


@each(TUNERS)
def test_it_trains_and_resumes_in_bf16_on_a_gpu(options):
    check_in_bf16_on_a_gpu(TunerJob(options, "bits"))
