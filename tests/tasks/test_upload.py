from pathlib import Path

import pytest

from greedy_core.errors import InputError
from greedy_core.readers.folders import files_under
from greedy_core.spec import parse_spec
from greedy_infra.services import open_services
from greedy_tasks.stored.data import fetching, prepare_data
from greedy_tasks.upload import upload_data

FILES = ("week 1/cat/a.csv", "week 1/dog/a.csv", "week 2/cat/b.csv", "week 2/notes.txt", "odd [1].csv")


@pytest.fixture
def spec_for(home):
    for name in FILES:
        Path("data", name).parent.mkdir(parents=True, exist_ok=True)
        Path("data", name).write_text(name)
    layers = [{"kind": "rbm", "units": 2}]
    return lambda train: parse_spec({"name": "a", "data": {"root": "data", "train": train}, "layers": layers})


def upload(spec):
    return upload_data(open_services().store, spec)


def contents(spec):
    with fetching(open_services().store, spec.data.root) as fetcher:
        paths = fetcher(spec.data.train)
        return [
            (str(file.relative_to(path.parent)), file.read_text()) for path in paths for file in files_under([path])
        ]


@pytest.mark.parametrize("train", ["odd [1].csv", "week 1", "week */*/*.csv", "**/*.csv", "../data/week 2/*.txt"])
def test_a_worker_finds_in_the_store_what_the_caller_finds_on_disk(train, spec_for, s3, monkeypatch):
    expected = contents(spec_for(train))
    uploaded, copies = upload(spec_for(train))
    assert copies == {train: uploaded.data.train}
    monkeypatch.setenv("PREFECT__FLOW_RUN_ID", "a-run")
    assert contents(uploaded) == expected


def test_a_snapshot_holds_linked_folders_once(spec_for, s3, caplog):
    Path("data/week 1/bird").symlink_to("../week 2/cat")
    Path("data/week 1/cat/again").symlink_to("..")
    uploaded, _ = upload(spec_for("week 1"))
    assert [name for name, _ in contents(uploaded)] == ["week 1/bird/b.csv", *FILES[:2]]
    assert "week 1/cat/again" in caplog.text


def test_the_folders_that_a_glob_passes_through_are_in_the_datas_key(spec_for):
    for region, values in ("EU", "1\n2\n"), ("US", "3\n4\n"):
        Path(f"data/region={region}").mkdir()
        Path(f"data/region={region}/a.csv").write_text(f"x\n{values}")
    spec = spec_for("region=*/a.csv")
    first = prepare_data(open_services().store, spec)
    Path("data/region=US").rename("data/region=UK")
    assert prepare_data(open_services().store, spec).key != first.key


def test_a_snapshot_is_named_by_its_contents(spec_for, s3):
    first = upload(spec_for("week 1"))[0]
    assert upload(spec_for("week 1"))[0] == first
    Path("data", FILES[0]).write_text("changed")
    assert upload(spec_for("week 1"))[0] != first
    assert contents(first)[0][1] == FILES[0]


def test_local_data_needs_a_shared_store(spec_for):
    assert upload(spec_for("s3://team/a.csv"))[1] == {}
    with pytest.raises(InputError, match="GREEDY_STORE"):
        upload(spec_for("week 1"))
