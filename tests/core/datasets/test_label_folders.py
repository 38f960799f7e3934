"""A folder of files of labels, as people fill them in."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from greedy_core.datasets.rows import training_rows
from greedy_core.datasets.spec import DataSpec
from greedy_core.errors import InputError
from greedy_core.readers.hashes import array_hashes, row_hashes
from greedy_core.readers.labels.keys import file_hash, written_keys
from greedy_core.readers.labels.near_misses import is_near_miss
from greedy_core.readers.reading import Reading
from tests.support.normal import write_cloths


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("labels").mkdir()
    pd.DataFrame({"id": list("abcd"), "size": range(4)}).to_csv("data.csv", index=False)


def labels(files, train="data.csv", notes=None, **settings):
    for name, text in files.items():
        Path("labels", name).write_text(text, encoding="utf-8")
    spec = DataSpec(train=train, labels="labels", **settings)
    found = training_rows([Path(train)], [Path("labels")], spec, [] if notes is None else notes).labels
    return None if found is None else [None if pd.isna(label) else label for label in found]


def test_an_empty_folder_has_no_labels():
    assert labels({"next.html": "<p>", "next.xml": "<View/>", "~$next.xlsx": "", ".DS_Store": ""}) is None


def test_a_later_name_corrects_an_earlier_one_and_an_empty_cell_corrects_nothing():
    notes = []
    files = {"round-10.csv": "id;suggested;Label\nb;red;blue\na;blue;\n", "round-9.csv": "label,id\nred,a\nred,b\n"}
    assert labels(files, notes=notes, id="id") == ["red", "blue", None, None]
    assert "Of those, rows whose label round-10.csv changed: 1." in notes


def test_suggestions_are_never_labels():
    notes = []
    assert labels({"1.csv": "row,id,suggested,label\n0,a,red,\n"}, notes=notes, id="id") == [None] * 4
    assert "none is filled in: 1 (1.csv)" in notes[-1]
    with pytest.raises(InputError, match='has no column "label"'):
        labels({"1.csv": "row,id,suggested\n0,a,red\n"}, id="id")


def test_a_file_whose_rows_have_all_gone_is_noted_if_another_fits():
    notes = []
    with pytest.raises(InputError, match="match no row"):
        labels({"1.csv": "id,label\nz,red\n"}, id="id")
    assert labels({"2.csv": "id,label\nc,blue\n"}, notes=notes, id="id") == [None, None, "blue", None]
    assert any("match no row" in note for note in notes)


def test_a_near_miss_is_refused_with_its_cell():
    files = {"1.csv": "id,label\na,Refund\nb,Delivery\n", "2.csv": "id,label\nc,REFUND\nd,Refnud\n"}
    with pytest.raises(InputError, match=r'2\.csv, row 3, column "label": "Refnud" is nearly "refund"'):
        labels(files, id="id")
    assert labels({}, id="id", keep_labels=["Refnud"])[3] == "Refnud"
    with pytest.raises(InputError, match='"Delivry" is nearly'):
        labels({"2.csv": "id,label\nc,Refund|Delivry\n"}, id="id", task="multilabel")


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("refnud", "refund"),
        ("refunds", "refund"),
        ("erfund", "refund"),
        ("rfund", "refund"),
        ("efund", "refund"),
        ("cta", "cat"),
        ("card lost", "card_lost"),
        ("cancelaton", "cancellation"),
    ],
)
def test_slips_are_near_misses(typed, meant):
    assert is_near_miss(typed, meant)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("cat", "car"),
        ("walk", "talk"),
        ("male", "female"),
        ("class 1", "class 2"),
        ("grade a", "grade b"),
        ("stage ii", "stage iii"),
        ("satisfied", "unsatisfied"),
        ("a-", "a"),
        ("<=50k", ">50k"),
        ("1.5", "15"),
    ],
)
def test_other_words_are_not(first, second):
    assert not is_near_miss(first, second) and not is_near_miss(second, first)


def test_an_arrays_label_follows_its_row():
    values = np.arange(12.0).reshape(4, 3)
    np.save("data.npy", values[::-1])
    key = written_keys(array_hashes(values))[0]
    assert labels({"1.csv": f"row,row_key,suggested,label\n0,{key},,red\n"}, "data.npy") == [None, None, None, "red"]


def test_a_files_key_tells_it_from_another_of_its_name():
    write_cloths("photos/a", [1])
    write_cloths("photos/b", [1], hole=(9, 9))
    key = written_keys(np.array([file_hash(Path("photos/b/1.png"))], np.uint64))[0]
    assert labels({"1.csv": f"row_key,file,label\n{key},1.png,a\n"}, "photos") == ["a", "a"]


def test_stretches_label_their_readings_by_time_or_by_place():
    pd.DataFrame({"unit": list("aaabbb"), "step": [5, 6, 7] * 2, "x": range(6)}).to_csv("data.csv", index=False)
    timed = {"by": "unit", "time": "step"}
    assert labels({"1.csv": "unit,start,end,label\nb,6,7,on\na,5,5,off\n"}, sequence=timed) == [
        "off",
        *[None] * 3,
        "on",
        "on",
    ]
    assert labels({"1.csv": "unit,start,end,label\nb,0,1,on\n"}, sequence={"by": "unit"}) == [
        *[None] * 3,
        "on",
        "on",
        None,
    ]
    for lines, fault in (
        ("a,5,7,on\na,6,7,off", "overlaps that of row 2"),
        ("a,7,5,on", "ends before"),
        ("c,5,7,on", "none of"),
    ):
        with pytest.raises(InputError, match=fault):
            labels({"1.csv": f"unit,start,end,label\n{lines}\n"}, sequence=timed)


def task(name, *annotations):
    return {"id": 7, "data": {"greedy_row": json.dumps({"id": name, "suggested": "red"})}, "annotations": annotations}


def chose(*choices, at="1", **more):
    return {"result": [{"from_name": "label", "value": {"choices": choices}}], "updated_at": at, **more}


def test_label_studios_export_gives_the_latest_annotation_that_was_not_cancelled():
    tasks = [task("a", chose("blue", at="2"), chose("red")), task("b", chose("red", was_cancelled=True)), task("c")]
    assert labels({"1.json": json.dumps([*tasks, task("d", chose("red", "blue"))])}, id="id") == [
        "blue",
        None,
        None,
        "red|blue",
    ]
    with pytest.raises(InputError, match="must be Label Studio's export"):
        labels({"1.json": '{"a": "red"}'}, id="id")


def test_rows_that_differ_only_in_a_long_number_keep_their_own_labels():
    table = pd.DataFrame({"time": 1_700_000_000 + np.arange(4), "shop": "a"})
    table.to_csv("data.csv", index=False)
    key = written_keys(row_hashes(table, Reading(), None, (), exact=True))[2]
    assert labels({"1.csv": f"row,row_key,time,shop,label\n2,{key},1.7E+09,a,red\n"}) == [None, None, "red", None]


def test_a_feature_called_label_holds_no_labels():
    table = pd.DataFrame({"size": range(3), "label": ["sony", "emi", "emi"]})
    table.to_csv("data.csv", index=False)
    key = written_keys(row_hashes(table, Reading(), None, ["label"]))[1]
    assert labels({"1.csv": f"row,row_key,size,label_in_data,label\n1,{key},1,emi,hit\n"}) == [None, "hit", None]


def test_a_misspelt_normal_is_no_fault():
    with pytest.raises(InputError, match='"nromal" is nearly "normal"'):
        labels({"1.csv": "id,label\na,nromal\nb,bad\n"}, id="id", task="anomaly")


def test_two_classes_in_one_cell_make_no_third():
    with pytest.raises(InputError, match="hold several tags"):
        labels({"1.csv": 'id,label\na,refund\nb,billing\nc,"refund, billing"\n'}, id="id")


def test_stretches_label_a_table_with_a_channel_called_start():
    pd.DataFrame({"unit": list("aabb"), "start": range(4)}).to_csv("data.csv", index=False)
    assert labels({"1.csv": "unit,start,end,label\nb,0,1,on\n"}, sequence={"by": "unit"}) == [None, None, "on", "on"]
