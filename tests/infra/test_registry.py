from concurrent.futures import ThreadPoolExecutor

import pytest

from greedy_core.errors import InputError
from greedy_infra.home.registry import HomeRegistry
from greedy_infra.registry import Registry
from greedy_infra.services import open_services


@pytest.fixture
def registry(home):
    registry = open_services().registry
    with registry.tracker.run("churn", "run") as run:
        for number in range(6):
            registry.add("churn", f"identity {number}", run, {})
    return registry


def crown(registry, number):
    with registry.changing("churn"):
        return registry.crown(registry.resolve(f"churn/{number}"))


def test_every_way_to_name_a_model(registry):
    assert registry.resolve("churn").number == 6
    crown(registry, 2)
    names = ["churn", "churn/3", "churn@champion", "models:/churn/4", "models:/churn@champion", "models:/churn/latest"]
    assert [registry.resolve(name).number for name in names] == [2, 3, 2, 4, 2, 6]


@pytest.mark.parametrize(
    ("name", "cause"),
    [("chrun", 'mean "churn"'), ("churn/9", "no version 9"), ("churn/0", "no version 0"), ("churn@best", "no alias"),
     ("it's", "not a model")],
)  # fmt: skip
def test_an_unknown_model_is_explained(registry, name, cause):
    with pytest.raises(InputError, match=cause):
        registry.resolve(name)


def test_one_identity_is_one_version(registry):
    with registry.tracker.run("churn", "again") as run:
        assert registry.add("churn", "identity 2", run, {}).number == 3
    assert len(registry.versions("churn")) == 6


def test_rollback_retraces_the_promotions(registry):
    for number in (1, 2, 2, 1, 3):
        crown(registry, number)
    assert [registry.step_back("churn").number for _ in range(3)] == [1, 2, 1]
    with pytest.raises(InputError, match="no earlier champion"):
        registry.step_back("churn")
    assert registry.champion("churn").number == 1


def test_rollback_passes_over_a_deleted_version(registry):
    for number in (1, 2, 3):
        crown(registry, number)
    registry.tracker.client.delete_model_version("churn", "2")
    assert registry.step_back("churn").number == 1


def test_promotions_at_once_leave_one_champion_and_their_true_order(registry):
    with ThreadPoolExecutor(6) as pool:
        replaced = dict(zip(range(1, 7), pool.map(lambda number: crown(registry, number), range(1, 7)), strict=True))
    line = [registry.champion("churn").number, *(registry.step_back("churn").number for _ in range(5))]
    assert [replaced[number] for number in line] == [*line[1:], None]


def test_a_homes_database_is_read_as_mlflow_reads_it(registry, tmp_path):
    with registry.tracker.run("other", "run") as run:
        run.attach_files({"note": b"text"})
        registry.add("other", "identity", run, {"greedy.note": "ü"})
    registry.tracker.client.create_model_version("other", "untagged", run.id)
    crown(registry, 2)
    registry.tracker.client.delete_model_version("churn", "3")

    through_mlflow = Registry(registry.tracker, registry.store)

    assert isinstance(registry, HomeRegistry)
    assert registry.names() == through_mlflow.names() == ["churn", "other"]
    for name in ("churn", "other", "CHURN"):
        for read in ("versions", "aliases", "champion"):
            assert getattr(registry, read)(name) == getattr(through_mlflow, read)(name)
    version = registry.resolve("other/1")
    for reader in (registry, through_mlflow):
        folder = tmp_path / type(reader).__name__
        folder.mkdir()
        assert reader.download(version, "note", folder).read_bytes() == b"text"
        assert reader.download(version, "model/absent", folder) is None
