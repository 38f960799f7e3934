import uuid
from pathlib import Path

import pytest

import greedy
from greedy_infra.s3 import S3Bucket
from greedy_infra.services import open_services
from greedy_tasks.stored.records import Job
from tests.support.stack import Stack, eventually
from tests.support.tiny import customers


@pytest.fixture(scope="package")
def running_stack(tmp_path_factory):
    with Stack(tmp_path_factory.mktemp("stack")) as stack:
        yield stack


@pytest.fixture(scope="module")
def stack(running_stack, tmp_path_factory):
    """The stack, with this process set up as its client."""
    with pytest.MonkeyPatch.context() as patch:
        for name, value in running_stack.settings.items():
            patch.setenv(name, value)
        patch.chdir(tmp_path_factory.mktemp("client"))
        yield running_stack


@pytest.fixture(scope="module")
def new_spec(stack):
    """Makes a small spec under a name and a seed of its own, so that tests share nothing in the store."""
    customers().to_csv("train.csv", index=False)

    def make(epochs=3, **changes):
        unique = uuid.uuid4()
        return {
            "name": f"churn-{unique.hex[:8]}",
            "seed": unique.int % 1_000_000,
            "data": {"train": "train.csv", "id": "id", "target": "churned", "test_fraction": 0.25},
            "layers": [{"kind": "rbm", "units": 12, "epochs": epochs}],
            **changes,
        }

    return make


@pytest.fixture
def in_s3(stack):
    """Gives a spec whose data is where the workers read it, as a schedule needs."""

    def move(spec):
        bucket = S3Bucket(f"s3://greedy/data/{spec['name']}", 120)
        bucket.upload("train.csv", Path("train.csv"))
        return spec | {"data": spec["data"] | {"root": bucket.root}}

    return move


@pytest.fixture
def endless(new_spec):
    return new_spec(layers=[{"kind": "rbm", "units": 12, "epochs": 10_000, "batch_size": 1}])


@pytest.fixture
def training_child(stack):
    """Waits until one of a run's children is part of the way through a layer, and returns that child."""

    def has_checkpoint(child):
        job = Job.model_validate(child["parameters"]["arguments"]["job"])
        return open_services().store.bucket.entries(f"checkpoints/{job.key}")

    def wait(run_id):
        child = eventually(lambda: next(filter(has_checkpoint, stack.children(run_id)), None), every=0.5)
        return stack.api(f"/flow_runs/{child['id']}")

    return wait


@pytest.fixture
def start_training(training_child):
    """Submits a spec, and returns its run and the child once that is part of the way through a layer."""

    def start(spec):
        run_id = greedy.submit(spec)["flow_run_id"]
        return run_id, training_child(run_id)

    return start
