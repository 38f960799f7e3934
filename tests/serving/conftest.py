"""A real registry, whose versions are models that the first release stored."""

import shutil
from pathlib import Path

import pytest

import greedy
from greedy_infra.pyfunc import WEIGHTS
from greedy_infra.services import open_services
from greedy_infra.store import digest_of, tree_of
from greedy_tasks.versions.registered import FILES_TAG

ARCHIVE = Path(__file__).parents[1] / "formats/1.zip"


@pytest.fixture(scope="session")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    shutil.unpack_archive(ARCHIVE, folder)
    return folder / "models"


@pytest.fixture
def register(home, stored, tmp_path):
    """Adds a saved model to the registry, as the next version of `churn`."""
    services = open_services()

    def add(folder):
        artifacts = tmp_path / "artifacts" / folder.name
        shutil.copytree(folder, artifacts / WEIGHTS)
        files = digest_of(tree_of(folder).files)
        with services.tracker.run("churn", folder.name) as run:
            run.attach(artifacts)
        return services.registry.add("churn", files, run, {FILES_TAG: files})

    return add


@pytest.fixture
def champion(register, stored):
    version = register(stored / "backprop")
    greedy.promote(version.uri)
    return version
