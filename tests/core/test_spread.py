"""Shards of work on this machine's cores give what one thread gives."""

import threading

import numpy as np
import pytest
from PIL import Image

from greedy_core import spread as spreading
from greedy_core.datasets.prepare import prepare
from greedy_core.datasets.spec import DataSpec
from greedy_core.errors import InputError
from greedy_core.readers import kept, source
from greedy_core.readers.notes import Notes
from greedy_core.spread import spread
from tests.support.tiny import customers


@pytest.fixture
def many_cores(monkeypatch):
    """Gives the function that makes any data count as large, on a machine with three cores."""

    def start():
        monkeypatch.setattr(spreading, "cores", lambda: 3)
        monkeypatch.setattr(spreading, "SHARD_CELLS", 1)
        monkeypatch.setattr(kept, "MEMORY_BYTES", 1000)

    return start


def test_little_work_stays_in_this_thread(many_cores):
    many_cores()

    def threads(count):
        return set(spread("a", lambda _: threading.current_thread(), range(count), lambda _: 1))

    assert threads(2) == {threading.current_thread()}
    assert threading.current_thread() not in threads(3)


def test_results_come_in_order_and_few_are_made_ahead(many_cores):
    many_cores()
    items = iter(range(100))
    results = spread("a", str, items, lambda _: 1)
    assert [next(results) for _ in range(10)] == list("0123456789")
    assert next(items) <= 14


def test_items_made_ahead_keep_their_order_and_their_errors(many_cores):
    many_cores()
    items = spreading.ahead(10 // number for number in range(9, -1, -1))
    assert [next(items) for _ in range(9)] == [1, 1, 1, 1, 2, 2, 3, 5, 10]
    with pytest.raises(ZeroDivisionError):
        next(items)


def test_notes_made_apart_read_as_if_made_together():
    def note(notes, row):
        notes.once("Said once.")
        notes.tally("Rows were odd", 2, [f"row {row}"], "Mend them.")

    together, joined = Notes(), Notes()
    for row in range(5):
        note(together, row)
        note(apart := Notes(), row)
        joined.absorb(apart)
    assert joined == together


def write_tables(folder):
    for part in range(6):
        table = customers(100, start=100 * part)
        table.loc[table.index[3], "plan"] = f"rare {part}"
        (folder / f"{part}.csv").write_text("A title\n" + table.to_csv(index=False))
    return {"target": "churned", "types": {"id": "ignore"}}


def write_photos(folder):
    for number, pixels in enumerate(np.random.default_rng(0).integers(0, 256, (70, 8, 8, 3), np.uint8)):
        (folder / str(number % 2)).mkdir(exist_ok=True)
        Image.fromarray(pixels).save(folder / str(number % 2) / f"{number}.png")
    return {}


@pytest.mark.parametrize("write", [write_tables, write_photos])
def test_data_is_prepared_alike_and_each_file_is_read_once(write, many_cores, tmp_path, monkeypatch):
    (tmp_path / "data").mkdir()
    spec = DataSpec(train=str(tmp_path / "data"), **write(tmp_path / "data"))
    prepare(spec, tmp_path / "alone", seed=0)
    many_cores()
    passes = []
    monkeypatch.setattr(source, "Kept", lambda folder: passes.append(folder) or kept.Kept(folder))
    prepare(spec, tmp_path / "spread", seed=0)
    assert len(passes) == 1

    def files(folder):
        return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.*") if path.suffix != ".npz"}

    assert files(tmp_path / "spread") == files(tmp_path / "alone")


def test_a_bad_shard_is_refused_by_its_file_and_row(many_cores, tmp_path):
    many_cores()
    settings = write_tables(tmp_path)
    with (tmp_path / "4.csv").open("a") as file:
        file.write("9,1,2,basic,no,and more\n")
    with pytest.raises(InputError, match=r"4\.csv, row 103"):
        prepare(DataSpec(train=str(tmp_path / "*.csv"), **settings), tmp_path / "prepared", seed=0)
