"""The store reuses whatever has the same settings and `version`, so weights may change only when the version does.

`python -m tests.core.test_pins` pins what is new or has a new version. It never overwrites any other pin.
"""

import json
import math
from pathlib import Path
from unittest.mock import patch

import pytest
import torch

from greedy_core.disturbances.named import Disturbances
from greedy_core.finetune import TunerSpec
from greedy_core.learners import LayerSpec
from greedy_core.training import native
from greedy_core.training.optimiser import Training
from greedy_core.training.session import Session
from tests.support.kinds import members
from tests.support.pinned import JOBS, VARIANTS

FILE = Path(__file__).with_name("pins.json")
COMMAND = "python -m tests.core.test_pins"
LENGTHS = {"short": float("inf"), "long": 0}  # a long job compiles its kernels, which draw numbers of their own


def lengths_of(name):
    """The variants reach every kernel, so the other jobs are pinned as short ones only."""
    return list(LENGTHS) if name in VARIANTS else ["short"]


def tolerance_of(name):
    """A share of the projections' length. Processors round differently, so a digest would hold on one only."""
    options = JOBS[name].options
    frozen_head = "patch" in name or options.keys() & {"frozen", "guesses"}
    if options["kind"] == "multiscale":
        return 1e-2  # rounding may move a patch to another centroid, and the thresholds are sorted responses
    if JOBS[name].role == "fine-tuner" and (frozen_head or options["kind"] in ("linear", "self_training")):
        return 1e-2  # an iterative solver fits their heads, and rounding decides where it stops
    return 5e-5 if name in VARIANTS else 2e-4


def fingerprint(job, settings, length):
    """The weights' projections on three fixed directions. Only some processors have bf16, so it is kept off."""
    with patch.multiple(native, COMPILE_FROM=LENGTHS[length], BF16_FROM=float("inf")):
        weights = job.weights(settings, Session(torch.device("cpu")))
    values = torch.cat([weights[name].flatten() for name in sorted(weights)]).double()
    places = torch.arange(1, len(values) + 1, dtype=torch.float64)
    return [round(float(values @ (turn * places.square()).sin()), 6) for turn in (1, 2, 3)]


def check_pin(name, length):
    job, pin = JOBS[name], json.loads(FILE.read_text()).get(name)
    assert pin and pin["version"] == job.settings().version, f"This version has no pin. Add it with: {COMMAND}"
    # These are the settings as the store's key had them, so a new default alone asks for no new version.
    found = fingerprint(job, job.parse(**pin["settings"]), length)
    advice = f"The weights have changed. If that is meant, raise the settings' `version`, then run: {COMMAND}"
    assert found == pytest.approx(pin[length], abs=tolerance_of(name) * math.hypot(1, *pin[length])), advice


@pytest.mark.parametrize(("name", "length"), [(name, length) for name in JOBS for length in lengths_of(name)])
def test_weights_change_only_with_the_version(name, length):
    check_pin(name, length)


@pytest.mark.parametrize("name", VARIANTS)
def test_a_long_job_has_the_same_weights_with_no_compiler(name, monkeypatch):
    monkeypatch.setattr(native, "build", lambda dtype: None)
    check_pin(name, "long")


def test_every_setting_is_changed_in_some_pinned_job():
    def names(role):
        return {(job.options["kind"], name) for job in JOBS.values() if job.role == role for name in job.options}

    for role, union in ("learner", LayerSpec), ("fine-tuner", TunerSpec):
        kinds = {kind: settings for kind, settings in members(union).items() if kind != "hub"}  # hub trains nothing
        changed = names(role)
        shared = {*Training.model_fields, "units", "patch", "pool", "normalise"}  # one piece of code serves every kind
        missing = [
            (kind, name)
            for kind, settings in kinds.items()
            for name in settings.model_fields.keys() - shared
            if (kind, name) not in changed
        ]
        assert not missing, "Add a job to tests/support/pinned.py for each of these."
    disturbed = {name for job in JOBS.values() for name in job.options.get("disturbances", ())}
    assert disturbed == set(Disturbances.model_fields)


def new_pin(name, job):
    settings = job.settings()
    fingerprints = {length: fingerprint(job, settings, length) for length in lengths_of(name)}
    return {"version": settings.version, **fingerprints, "settings": settings.model_dump(mode="json")}


def write_pins():
    pins, lines = json.loads(FILE.read_text()), []
    for name, job in JOBS.items():
        if name not in pins or pins[name]["version"] != job.settings().version:
            pins[name] = new_pin(name, job)
            print("Pinned", name)
        lines.append(f"{json.dumps(name)}: {json.dumps(pins[name])}")
    FILE.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    write_pins()
