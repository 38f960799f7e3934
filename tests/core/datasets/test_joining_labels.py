"""Every label lands on its own row, however its file names that row."""

import unicodedata

import numpy as np
import pandas as pd
import pytest
import yaml
from PIL import Image

from greedy_core.datasets.read import read_rows
from greedy_core.errors import InputError
from greedy_core.suggest import suggest
from tests.support.tables import people, prepared

COUNT = 24
SHUFFLED = np.random.default_rng(0).permutation(COUNT).tolist()
KINDS = ["cat", "dog", "fox"]


def save_photo(path, number):
    """Its pixels are its number, so that its row can be found again."""
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.full((8, 8), number, np.uint8)).save(path)


def flat_folder(root, name="Café {}.png"):
    for number in range(COUNT):
        save_photo(root / "photos" / name.format(number), number)


def labels_by_number(data, part="train"):
    features, labels = (data.train, data.labels) if part == "train" else (data.test, data.test_labels)
    numbers = (features.take(labels.known)[:, 0] * 255).round().int().tolist()
    return {n: data.target.classes[int(label)] for n, label in zip(numbers, labels.values[labels.known], strict=True)}


def right(numbers):
    return {number: KINDS[number % 3] for number in numbers}


def table_of(numbers, name="Café {}.png"):
    return pd.DataFrame({"file": [name.format(n) for n in numbers], "label": right(numbers).values()})


@pytest.mark.parametrize(
    "name",
    [
        "Café {}.png",
        "CAFÉ {}.PNG",
        "Café {}",
        "./photos/Café {}.png",
        "C:\\Users\\Ann\\Pictures\\Café {}.png",
        "https://example.com/shots/Caf%C3%A9%20{}.png?size=large",
        "Café {}.jpeg",
        unicodedata.normalize("NFD", "Café {}.png"),
    ],
)
@pytest.mark.parametrize("count", [COUNT, 7])
def test_photos_get_their_labels_by_name(name, count, tmp_path):
    flat_folder(tmp_path)
    data = prepared(tmp_path, train="photos", labels=table_of(SHUFFLED[:count], name))
    assert labels_by_number(data) == right(SHUFFLED[:count])


@pytest.mark.parametrize(
    ("change", "header", "settings"),
    [
        (lambda table: table, False, {}),
        (lambda table: table.iloc[:, ::-1].set_axis(["breed", "image_id"], axis=1), True, {}),
        (lambda table: table.assign(row=range(len(table)), seen_by="Ann"), True, {}),
        (lambda table: table.rename(columns={"label": "breed"}).assign(note="x"), True, {"target": "breed"}),
        (lambda table: table, True, {"id": "file", "target": "label"}),
    ],
)
@pytest.mark.parametrize("count", [COUNT, 4])
def test_the_table_may_have_any_header_or_none(change, header, settings, count, tmp_path):
    flat_folder(tmp_path)
    change(table_of(range(count)[::-1])).to_csv(tmp_path / "labels.csv", index=False, header=header, sep=";")
    assert labels_by_number(prepared(tmp_path, train="photos", labels="labels.csv", **settings)) == right(range(count))


def test_a_spreadsheet_may_have_taken_the_zeros_off_a_name(tmp_path):
    flat_folder(tmp_path, "{:04}.png")
    assert labels_by_number(prepared(tmp_path, train="photos", labels=table_of(SHUFFLED, "{}"))) == right(SHUFFLED)


def test_a_label_with_no_file_name_does_not_go_to_the_file_numbered_zero(tmp_path):
    flat_folder(tmp_path, "{}.png")
    table = table_of(range(1, COUNT), "{}.png")
    table.loc[len(table)] = ["", "dog"]
    assert labels_by_number(prepared(tmp_path, train="photos", labels=table)) == right(range(1, COUNT))


def test_a_serial_number_is_not_taken_for_the_files_name(tmp_path):
    flat_folder(tmp_path, "{:04}.png")
    table = table_of(SHUFFLED, "{:04}.png")
    assert labels_by_number(prepared(tmp_path, train="photos", labels=table.reset_index(names="id"))) == right(SHUFFLED)
    with pytest.raises(InputError, match='both "file" and "twin" name files'):
        prepared(tmp_path, train="photos", labels=table.assign(twin=sorted(table["file"])))


def test_a_name_that_fits_no_file_or_two_is_named(tmp_path):
    flat_folder(tmp_path)
    data = prepared(tmp_path, train="photos", labels=table_of([0, 1, 2, 77]))
    assert any('"Café 77.png", match no row' in note for note in data.notes)
    with pytest.raises(InputError, match=r'the column "file", which holds "IMG_\d+.png".*seems to name rows'):
        prepared(tmp_path, train="photos", labels=table_of(SHUFFLED, "IMG_{}.png"))
    with pytest.raises(InputError, match="has two labels"):
        prepared(tmp_path, train="photos", labels=pd.DataFrame({"file": ["Café 1", "café 1.png"], "label": [0, 1]}))

    save_photo(tmp_path / "photos" / "more" / "Café 1.png", 99)
    with pytest.raises(InputError, match=r'row 3.*"Café 1.png" could be any of "Café 1.png", "more/Café 1.png"'):
        prepared(tmp_path, train="photos", labels=table_of([0, 1, 2]))


def test_a_name_in_another_split_is_not_this_file(tmp_path):
    for number in range(6):
        save_photo(tmp_path / "train" / f"{number}.png", number)
    labels = pd.concat([table_of([0, 1, 2], "train/{}.png"), table_of([3, 4], "test/{}.png")])
    assert labels_by_number(prepared(tmp_path, train="train", labels=labels)) == right([0, 1, 2])


def test_labels_in_order_need_files_whose_order_is_plain(tmp_path):
    labels = np.array(list(right(range(COUNT)).values()))
    flat_folder(tmp_path / "padded", "{:02}.png")
    assert labels_by_number(prepared(tmp_path, train="padded", labels=labels)) == right(range(COUNT))
    flat_folder(tmp_path / "bare", "{}.png")
    with pytest.raises(InputError, match=r"19.png could come before 2.png or after it"):
        prepared(tmp_path, train="bare", labels=labels)


def test_a_file_adds_to_class_folders_and_wins_over_them(tmp_path):
    for number in range(12):
        folder = "unlabelled" if number >= 6 else "dog" if number == 0 else KINDS[number % 3]
        save_photo(tmp_path / "photos" / folder / f"{number}.png", number)
    data = prepared(tmp_path, train="photos", labels=table_of([0, 7, 8], "{}.png"))
    assert labels_by_number(data) == right([0, 1, 2, 3, 4, 5, 7, 8])


def test_folders_that_the_file_contradicts_are_no_classes(tmp_path):
    for number in range(12):
        save_photo(tmp_path / "photos" / f"day-{number // 6}" / f"{number}.png", number)
    data = prepared(tmp_path, train="photos", labels=table_of([0, 1, 8], "{}.png"))
    assert labels_by_number(data) == right([0, 1, 8])


@pytest.mark.parametrize(
    ("splits", "train", "test"),
    [(["train", "val", "test"], "photos", "photos/test"), (["Training", "valid"], "photos/Training", "photos/valid")],
)
def test_split_folders_are_splits_and_not_classes(splits, train, test, tmp_path):
    for number in range(18):
        save_photo(
            tmp_path / "photos" / splits[number // 3 % len(splits)] / KINDS[number % 3] / f"{number}.png", number
        )
    tested = [number for number in range(18) if number // 3 % len(splits) == len(splits) - 1]
    written = yaml.safe_load(suggest([tmp_path / "photos"], "photos"))["data"]
    assert (written["train"], written["test"]) == (train, test)

    for settings in (written, {"train": "photos"}):
        data = prepared(tmp_path, **settings)
        assert labels_by_number(data, "test") == right(tested)
        assert labels_by_number(data) == right(set(range(18)) - set(tested))


@pytest.mark.parametrize("tops", [("train", "extra"), ("train", "holdout"), ("train_split", "test_split")])
def test_folders_beside_a_split_that_have_its_classes_are_no_classes(tops, tmp_path):
    for number in range(18):
        save_photo(tmp_path / "photos" / tops[number % 2] / KINDS[number % 3] / f"{number}.png", number)
    assert prepared(tmp_path, train="photos").target.classes == tuple(KINDS)


def test_a_train_may_be_a_class(tmp_path):
    for number, kind in enumerate(["train", "bus", "test", "train"]):
        save_photo(tmp_path / "photos" / kind / f"{number}.png", number)
    assert prepared(tmp_path, train="photos").target.classes == ("bus", "test", "train")


def test_a_test_file_in_the_training_folder_is_not_trained_on(tmp_path):
    (tmp_path / "all").mkdir()
    people(100).to_csv(tmp_path / "all" / "a.csv", index=False)
    people(150)[100:].to_csv(tmp_path / "all" / "b.csv", index=False)
    data = prepared(tmp_path, train="all", test="all/b.csv", id="id", target="churned")
    assert (data.train.rows, len(data.test_labels.known)) == (100, 50)


def written_labels(data):
    return [None if np.isnan(value) else data.target.classes[int(value)] for value in data.labels.values.tolist()]


@pytest.mark.parametrize("settings", [{"target": "churned", "id": "id"}, {"id": "id"}, {"target": "churned"}])
def test_a_file_adds_to_the_target_column_and_wins_over_it(settings, tmp_path):
    table = people(400)
    own = table["churned"].where(table.index < 285)
    own[:3] = own[:3].map({"left": "stayed", "stayed": "left"})
    more = table.loc[[*range(330, 284, -1), 0, 1, 2, 3], ["id", "churned"]]
    data = prepared(tmp_path, train=table.assign(churned=own), labels=more, test_fraction=0, **settings)

    assert written_labels(data) == [*table["churned"][:331], *[None] * 69]
    assert "churned" not in data.preprocessor.columns
    assert "Rows that had a label already took that of labels.csv: 4." in data.notes
    assert "Of those, rows whose label labels.csv changed: 3." in data.notes


def test_values_from_files_with_other_decimal_marks_are_merged(tmp_path):
    pd.DataFrame({"id": range(20), "x": range(20), "y": [1.25] * 10 + [None] * 10}).to_csv(
        tmp_path / "a.csv", index=False
    )
    (tmp_path / "more.csv").write_text("id;y\n15;2,5\n16;3,75\n")
    data = prepared(tmp_path, train="a.csv", labels="more.csv", id="id", target="y")
    values = data.labels.values[data.labels.known] * data.target.scale + data.target.mean
    assert values.tolist() == pytest.approx([1.25] * 10 + [2.5, 3.75])


def test_a_separator_at_the_end_of_each_line_makes_no_column_of_labels(tmp_path):
    table = people(COUNT)
    table[["id", "churned"]].iloc[SHUFFLED].to_csv(tmp_path / "more.csv", index=False, lineterminator=",\n")
    data = prepared(tmp_path, train=table.drop(columns="churned"), labels="more.csv", id="id")
    assert written_labels(data) == table["churned"].tolist()


def test_what_to_label_writes_is_a_file_of_labels(tmp_path):
    table = people(80).drop(columns="id")
    chosen = table.iloc[[50, 3, 17, 60]].rename(columns={"churned": "label"}).reset_index(names="row")
    expected = table["churned"].astype(object).where(table.index.isin(chosen["row"]), None)
    for rows in (table, table[::-1]):
        data = prepared(tmp_path, train=rows.drop(columns="churned"), labels=chosen, test_fraction=0)
        assert written_labels(data) == expected[rows.index].tolist()

    array = np.random.default_rng(0).normal(size=(80, 3))
    data = prepared(tmp_path, train=array, labels=chosen[["row", "label"]], test_fraction=0)
    assert written_labels(data) == expected.tolist()


def test_a_column_that_names_rows_is_never_passed_over(tmp_path):
    table = people(COUNT)
    labels = table[["id", "churned"]].iloc[SHUFFLED].rename(columns={"id": "customer"})
    with pytest.raises(InputError, match=r'the column "customer".*seems to name rows'):
        prepared(tmp_path, train=table.drop(columns="churned"), labels=labels, target="churned", id="id")
    with pytest.raises(InputError, match='Name it "row"'):
        prepared(tmp_path, train=np.eye(COUNT), labels=labels, target="churned")
    assert prepared(tmp_path, train=np.eye(COUNT), labels=labels.sort_index(), target="churned").labels


def test_labels_for_a_model_may_come_in_two_columns(tmp_path):
    flat_folder(tmp_path)
    data = prepared(tmp_path, train="photos", labels=table_of(SHUFFLED))
    [(rows, labels)] = read_rows([tmp_path / "photos"], data.preprocessor, [tmp_path / "labels.csv"], data.target)
    assert dict(zip(rows[:, 0, 0, 0].tolist(), labels, strict=True)) == right(SHUFFLED)

    table_of(SHUFFLED).rename(columns={"label": "first"}).assign(second="cat").to_csv(tmp_path / "two.csv", index=False)
    with pytest.raises(InputError, match='Name that one "label"'):
        list(read_rows([tmp_path / "photos"], data.preprocessor, [tmp_path / "two.csv"], data.target))
