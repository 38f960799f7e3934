"""Text columns reach the first layer as they were written."""

import pandas as pd
import pytest

from greedy_core.features.schema import looks_like_text
from greedy_core.features.text import pack, texts_of, unpack
from greedy_core.readers.notes import Notes
from greedy_core.readers.reading import Reading
from greedy_core.readers.tables.cells import Cells
from tests.support.tables import prepared
from tests.support.texts import messages

SCRIPTS = ["Wo ist meine Karte?", "Где моя карта", "我的卡在哪里", "أين بطاقتي", "मेरा कार्ड कहाँ है", "\U0010ffff 💳", ""]


def test_every_script_survives_and_a_cut_never_splits_a_character():
    assert unpack(pack(SCRIPTS, 20)) == SCRIPTS
    assert unpack(pack(["aé卡卡"], 2)) == ["aé卡"]


def test_texts_travel_beside_other_columns_and_cuts_are_counted(tmp_path):
    table = messages(50).assign(reply="thanks for that")
    table.loc[3, "text"] = None
    data = prepared(tmp_path, train=table, types={"text": "text", "reply": "text"}, test_fraction=0)
    replies, texts = texts_of(data.train.head(50).numpy(), data.train.layout)
    assert texts == table["text"].fillna("").tolist()
    assert replies == table["reply"].tolist()

    notes = Notes()
    data.preprocessor.transform(table[:2].assign(text=["long " * 1000, "short"]), notes)
    assert 'Column "text": texts were cut to 3,072 bytes: 1 ' in notes[0]


def test_text_that_no_spec_names_is_still_dropped(tmp_path):
    data = prepared(tmp_path, train=messages(100))
    assert "text" not in data.preprocessor.columns
    assert "give it the type text" in " ".join(data.notes)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (messages(60)["text"], True),
        ([f"我的银行卡在哪里{chr(0x4E00 + n)}" for n in range(60)], True),
        ([f"मेरा कार्ड कहाँ है {n}" for n in range(60)], True),
        ([f"ab-{n:04}-x" for n in range(60)], False),
        ([f"Ann Lee{n}" for n in range(60)], False),
        (["I do not agree", "I agree a lot"] * 30, False),
        ([f"Mon, {1 + n % 28} Jan {1990 + n}" for n in range(60)], False),
    ],
)
def test_phrases_are_told_from_ids_names_categories_and_dates(values, expected):
    assert looks_like_text(Cells(pd.Series(values, name="column"), Reading())) == expected
