"""From no labels to a better champion, by nothing but filling in the files that `to-label` writes."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.datasets import load_digits

import greedy
from tests.support.colleague import fill_csv, fill_workbook
from tests.support.recordings import recordings
from tests.support.texts import messages

DIGITS = load_digits()


def photos():
    for folder, numbers in (("data", range(300)), ("new", range(300, 600))):
        for number in numbers:
            path = Path(folder, "" if folder == "data" else str(DIGITS.target[number]), f"{number}.png")
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray((DIGITS.images[number] * 15).astype(np.uint8)).save(path)
    return ["data"], "new", lambda line: DIGITS.target[int(Path(line["file"]).stem)]


def table():
    """It has no id, and its numbers have more digits than a spreadsheet shows."""
    rows = pd.DataFrame(DIGITS.data[:600, 18:46] + np.random.default_rng(0).random((600, 28))).add_prefix("ink ")
    rows = rows.rename(columns=lambda name: name + "abcdefg"[int(name[4:]) % 7])
    rows[:300].to_csv("data.csv", index=False)
    rows[300:].assign(digit=DIGITS.target[300:600]).to_csv("new.csv", index=False)
    truth = dict(zip(rows.iloc[:, 0].round(9), DIGITS.target, strict=False))
    return ["data.csv", "--target", "digit"], "new.csv", lambda line: truth[round(float(line[rows.columns[0]]), 9)]


def text():
    rows = messages(400)[["text", "topic"]]
    rows["text"] = "=" + rows["text"] + [f" #{number}" for number in range(400)]
    rows[:200][["text"]].to_csv("data.csv", index=False)
    rows[200:].to_csv("new.csv", index=False)
    truth = rows.set_index("text")["topic"]
    return ["data.csv", "--target", "topic"], "new.csv", lambda line: truth[line["text"].removeprefix("'")]


def sensors():
    rows = recordings(16, 128).drop(columns="person")
    rows["step"] = pd.to_datetime(20 * rows["step"] + 86_400_000 * rows["recording"], unit="ms", origin="2030-01-01")
    rows.loc[rows["recording"] % 4 == 3, ["acc_z", "activity"]] = 3, "lifted"
    rows[: 12 * 128].drop(columns="activity").to_csv("data.csv", index=False)
    rows[12 * 128 :].to_csv("new.csv", index=False)
    truth = rows.set_index("step")["activity"]
    sequence = "data.sequence={by: recording, time: step, window: 16, smooth: 0}"
    arguments = ["data.csv", "--target", "activity", "--set", sequence]
    return arguments, "new.csv", lambda line: truth[pd.Timestamp(line["start"])]


@pytest.mark.parametrize("make", [photos, text, table, sensors])
def test_two_rounds_of_labels_make_a_better_champion(services, cli, make):
    arguments, new, label_of = make()
    Path("labels").mkdir()
    Path("spec.yaml").write_text(cli("init", *arguments, "--labels", "labels").out, encoding="utf-8")
    quick = ["finetune={kind: linear}", "data.folds=2"]
    assert greedy.run("spec.yaml", quick)["finetune"] is None

    assert cli("to-label", "data", arguments[0], "-n", 12, "-o", "labels/round-9.csv").code == 0
    assert greedy.plan("spec.yaml")["data"]["labelled"] == 0
    asked = pd.read_csv("labels/round-9.csv")
    assert asked[["suggested", "label"]].isna().all(axis=None)
    given = fill_csv("labels/round-9.csv", label_of)
    rare = given["label"].value_counts().index[-1]  # of which this round tells nothing
    given.assign(label=given["label"].where(given["label"] != rare, "")).to_csv("labels/round-9.csv", index=False)
    earlier = greedy.promote(greedy.run("spec.yaml", quick)["model"])["model"]
    assert "would be lost" in cli("to-label", "data", arguments[0], "-o", "labels/round-9.csv").err

    assert cli("to-label", "data", arguments[0], "-n", 50, "-o", "labels/round-10.xlsx").code == 0
    second = fill_workbook("labels/round-10.xlsx", label_of)
    assert second["suggested"].ne("").all()
    if arguments[0].endswith(".csv"):
        pd.read_csv("data.csv", dtype=str).sample(frac=1, random_state=0).to_csv("data.csv", index=False)
    result = greedy.run("spec.yaml", quick)
    assert not [note for note in result["notes"] if "match no row" in note or "label no reading" in note]
    assert result["champion"] == result["model"], result["promotion"]
    before, after = (greedy.evaluate(model, new)["metrics"]["error"] for model in (earlier, "data"))
    assert after < min(0.3, before - 0.05)


def test_the_report_finds_labels_that_were_made_wrong(services):
    labels = DIGITS.target[:300].copy()
    wrong = np.random.default_rng(0).choice(300, 15, replace=False)
    labels[wrong] = (labels[wrong] + np.arange(15) % 9 + 1) % 10
    data = {"train": DIGITS.data[:300], "labels": labels, "test_fraction": 0}
    spec = {"name": "digits", "data": data, "layers": [], "finetune": {"kind": "linear"}}
    with_test_rows = data | {"test": DIGITS.data[300:400], "test_labels": DIGITS.target[300:400]}
    for result in (greedy.run(spec), greedy.run(spec | {"name": "tested", "data": with_test_rows})):
        page = Path(result["report"]).read_text(encoding="utf-8").partition("The most disputed labels")[2]
        assert sum(f">row {row}<" in page for row in wrong) >= 10


def test_no_row_is_asked_for_twice(services):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(120, 3)).round(3), columns=list("abc"))
    pd.concat([table, table]).to_csv("data.csv", index=False)
    Path("labels").mkdir()
    data = {"train": "data.csv", "labels": "labels", "folds": 0}
    spec = {"name": "twice", "data": data, "layers": [], "finetune": {"kind": "linear"}}
    keys = []
    for number in range(3):
        greedy.to_label(greedy.run(spec)["model"], "data.csv", 35, f"labels/{number}.csv")
        asked = pd.read_csv(f"labels/{number}.csv")
        asked.assign(label=np.where(asked["a"] > 0, "high", "low")).to_csv(f"labels/{number}.csv", index=False)
        keys += list(asked["row_key"])
    assert len(set(keys)) == len(keys) == 105
