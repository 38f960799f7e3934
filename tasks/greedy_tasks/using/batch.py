"""Scoring a whole data set into one file, which appears whole or not at all, and names the version in every row."""

from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

import pandas as pd
import pyarrow.parquet as pq
from prefect import task
from prefect.cache_policies import NO_CACHE

from greedy_core.errors import InputError
from greedy_core.readers.write import write_rows
from greedy_infra.allow import SETTING, AllowList
from greedy_infra.bucket import open_bucket
from greedy_infra.keys import Folder
from greedy_infra.services import Services
from greedy_infra.store import Store

from ..stored.data import fetching
from ..versions.registered import load_model, outputs

VERSION_COLUMN = "model_version"
SEPARATORS = {".csv": ",", ".tsv": "\t"}
IN_A_FOLDER = "predictions.parquet"


@task(name="predict", cache_policy=NO_CACHE, persist_result=False)
def predict_all(services: Services, model: str, data: str, output: str) -> int:
    """Write that version's answers for the data to the file `output`, and count the rows."""
    store = services.store
    output = output_file(data, output)
    check_may_write(store, output)  # here, since anyone who can start a flow can start this task by itself
    loaded = load_model(services, services.registry.resolve(model)).on_best_device()
    answers = (frame.assign(**{VERSION_COLUMN: model}) for frame in outputs(store, loaded, loaded.answer, data))
    if not output.startswith("s3://"):
        return write_rows(answers, Path(output))
    folder, _, name = output.rpartition("/")
    with store.scratch() as scratch:
        rows = write_rows(answers, scratch / name)
        open_bucket(folder, store.settings.retry_seconds).upload(name, scratch / name)
    return rows


def output_file(data: str, output: str) -> str:
    """The file that `output` stands for: itself, or one in that folder. A place that can't serve is refused."""
    if "://" in output and not output.startswith("s3://"):
        raise InputError("Predictions can't be written to that kind of address.\nUse a path or s3://.")
    inside = output.removeprefix("s3://").partition("/")[2] if "://" in output else output
    suffix = "" if output.endswith("/") else PurePosixPath(inside).suffix.lower()
    if suffix and suffix not in (*SEPARATORS, ".parquet"):
        raise InputError(f"{output}: the name must end in .parquet, .csv or .tsv, or in / for a folder.")
    file = output if suffix else f"{output.rstrip('/')}/{IN_A_FOLDER}"
    if AllowList((data,)).allows(file) or _is_matched(file, data):
        raise InputError(f"{file} is inside {data}, so it would be read as data.\nChoose another place for it.")
    return file


def check_may_write(store: Store, file: str) -> None:
    """A run's parameters are untrusted, so it may replace no file but an earlier output."""
    allowed = AllowList.from_environment()
    stores_own = AllowList(tuple(store.bucket.uri(folder) for folder in Folder))
    if not allowed.allows(file) or stores_own.allows(file):
        raise InputError(
            f"{file} is no place that workers may write to.\nChoose one outside the store, and add it to {SETTING}."
        )
    if _exists(store, file):
        with fetching(store) as fetcher:
            if _last_column(fetcher(file)[0]) != VERSION_COLUMN:
                raise InputError(f"{file} is there already, and holds no predictions.\nMove it, or choose another.")


def _is_matched(file: str, glob: str) -> bool:
    """Whether the glob takes in the file, or a folder that holds it."""
    path = PurePosixPath(file)
    if "**" in glob:
        return fnmatchcase(file, glob.replace("**/", "*"))
    return any(len(own.parts) == len(PurePosixPath(glob).parts) and own.match(glob) for own in (path, *path.parents))


def _exists(store: Store, file: str) -> bool:
    if not file.startswith("s3://"):
        return Path(file).exists()
    from greedy_infra.s3 import S3Bucket

    folder, _, name = file.rpartition("/")
    return any(entry.key == name for entry in S3Bucket(folder, store.settings.retry_seconds).starting_with(name))


def _last_column(path: Path) -> str | None:
    try:
        if separator := SEPARATORS.get(path.suffix.lower()):
            return pd.read_csv(path, sep=separator, nrows=0).columns[-1]
        return pq.read_schema(path).names[-1]
    except (OSError, ValueError):
        return None
