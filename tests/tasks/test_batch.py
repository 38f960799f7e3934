"""Where predict/NAME may write, and what a run on S3 fetches."""

import pandas as pd
import pytest

from greedy_core.errors import InputError
from greedy_core.spec import parse_spec
from greedy_infra.bucket import open_bucket
from greedy_infra.s3 import S3Bucket
from greedy_infra.services import open_services
from greedy_tasks.stored.data import fetching, prepare_data
from greedy_tasks.using.batch import check_may_write, output_file, predict_all
from tests.support.tiny import customers


def test_an_output_is_a_file_or_a_folder():
    assert output_file("s3://a/in", "s3://a/in-scored.csv") == "s3://a/in-scored.csv"
    assert output_file("s3://a/in/*.csv", "s3://a/in/out/") == "s3://a/in/out/predictions.parquet"
    assert output_file("s3://a/in", "s3://my.bucket") == "s3://my.bucket/predictions.parquet"


@pytest.mark.parametrize(
    ("data", "output", "cause"),
    [
        ("s3://a/in", "s3://a/in/out.csv", "would be read as data"),
        ("s3://a/in/*.csv", "s3://a/in/out.csv", "would be read as data"),
        ("s3://a/**/*.csv", "s3://a/b/c/out.csv", "would be read as data"),
        ("/in/a.csv", "/in/../in/a.csv", "would be read as data"),
        ("/in", "/out.xlsx", "must end in"),
        ("/in", "https://example.invalid/out.csv", "that kind of address"),
    ],
)
def test_an_output_that_cannot_serve_is_refused(data, output, cause):
    with pytest.raises(InputError, match=cause):
        output_file(data, output)


def test_only_an_earlier_output_in_an_allowed_place_is_replaced(home, tmp_path, monkeypatch):
    store = open_services().store
    monkeypatch.setenv("GREEDY_ALLOWED_DATA", str(tmp_path))
    customers().to_csv("train.csv")
    pd.DataFrame({"prediction": [1], "model_version": ["models:/a/1"]}).to_parquet("old.parquet")
    for file in ("new.csv", "old.parquet"):
        check_may_write(store, str(tmp_path / file))
    causes = {"train.csv": "holds no predictions", "../a.csv": "may write to", "home/store/blobs/a.csv": "may write to"}
    for file, cause in causes.items():
        with pytest.raises(InputError, match=cause):
            predict_all.fn(open_services(), "any", str(tmp_path / "new"), str(tmp_path / file))


@pytest.fixture
def data_bucket(home, s3):
    bucket = open_bucket(f"{s3}-data", 10)
    for part in range(4):
        bucket.write(f"{part}.csv", customers(50, start=50 * part).to_csv(index=False).encode())
    return bucket


def test_only_objects_that_have_changed_are_fetched(data_bucket, monkeypatch):
    fetched = []
    download = S3Bucket.download_listed
    monkeypatch.setattr(S3Bucket, "download_listed", lambda *given: fetched.append(given[2].name) or download(*given))
    store = open_services().store
    spec = parse_spec({"name": "a", "data": {"train": data_bucket.root, "target": "churned"}, "layers": []})
    first = prepare_data(store, spec)
    assert len(fetched) == 4

    store.downloads.rename(store.downloads.with_name("aside"))  # as on another machine
    assert prepare_data(store, spec) == first
    assert len(fetched) == 4

    store.downloads.with_name("aside").rename(store.downloads)
    data_bucket.write("2.csv", data_bucket.read("2.csv").replace(b"basic", b"basix"))  # of the same size
    assert prepare_data(store, spec).digest != first.digest
    assert fetched[4:] == ["2.csv"]
    assert len(list(store.downloads.glob("*/*"))) == 4


def test_an_object_that_changes_after_its_listing_is_refused(data_bucket):
    with fetching(open_services().store) as fetcher:
        fetcher.contents(data_bucket.root)
        data_bucket.write("1.csv", b"a\n1\n")
        with pytest.raises(InputError, match=r"1\.csv changed while"):
            fetcher(data_bucket.root)
