"""A spoilt week is held back with its cause, and an honest one is promoted."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.datasets import load_digits

from greedy_core.datasets import sample
from tests.support.entrants import Run
from tests.support.tables import prepared

HEAD = {"kind": "linear", "epochs": 10}
# With and without ids; scored on test rows, and by folds of 200 labels.
TEAMS = {
    "ids": {"id": "id"},
    "no ids": {},
    "few labels": {"test_fraction": 0},
    "few labels, ids": {"id": "id", "test_fraction": 0},
}


def customers(team, start=0, stop=1000):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(3000, 4)).round(3), columns=["spend", "visits", "age", "tenure"])
    table["plan"] = random.choice(["basic", "pro"], 3000)
    table["seen"] = pd.Timestamp("2025-01-01") + pd.to_timedelta(table.index // 10, "D")
    table["churned"] = np.where(table["spend"] - table["visits"] + 0.2 * random.normal(size=3000) > 0, "yes", "no")
    table["churned"] = table["churned"].where((table.index % 5 == 0) | ("few" not in team))
    return (table.reset_index(names="id") if "id" in TEAMS[team] else table)[start:stop].copy()


def mixed(column):
    filled = column.dropna()
    return pd.Series(np.random.default_rng(0).permutation(filled), filled.index)


def swapped(labels):
    return labels.map({"yes": "no", "no": "yes"})


SPOILT = {
    "labels swapped": (lambda t: t.assign(churned=swapped(t["churned"])), "labels of 100%"),
    "a class renamed": (lambda t: t.replace({"yes": "left"}), 'no row is labelled "yes"'),
    "columns swapped": (lambda t: t.rename(columns={"spend": "age", "age": "spend"}), '"spend", "age" has been'),
    "a column shuffled": (lambda t: t.assign(spend=mixed(t["spend"])), '"spend" has been rewritten'),
    "a column times 100": (lambda t: t.assign(visits=100 * t["visits"]), '"visits" has been rewritten'),
    "a column of zeros": (lambda t: t.assign(spend=0), '"spend" has been rewritten'),
    "a column gone": (lambda t: t.drop(columns="spend"), 'no longer has the column "spend"'),
    "a leak": (lambda t: t.assign(refund=t["churned"] == "yes"), '"refund" gives the target away'),
    "cut short": (lambda t: t[:100], "most of the rows have gone"),
    "labels lost": (lambda t: t.assign(churned=t["churned"].where(t.index < 300)), "most of the labels have gone"),
}


def with_new_class(table):
    return table.assign(churned=table["churned"].mask((table["age"] > 1) & table["churned"].notna(), "paused"))


HONEST = {
    "more rows, in another order": lambda team: customers(team, 0, 1300)[::-1],
    "a rolling window": lambda team: customers(team, 400, 1400),
    "a window of new rows": lambda team: customers(team, 1000, 2000),
    "corrected labels": lambda team: (t := customers(team)).assign(
        churned=t["churned"].mask(t.index < 30, swapped(t["churned"]))
    ),
    "a new class": lambda team: with_new_class(customers(team, 0, 1200)),
    "a new column": lambda team: (t := customers(team, 0, 1100)).assign(calls=mixed(t["age"])),
    "drift": lambda team: (t := customers(team, 300, 1300)).assign(spend=t["spend"] + 0.2 * (t.index >= 1000)),
    "a fresh snapshot": lambda team: (t := customers(team)).assign(tenure=t["tenure"] + 0.05, seen=t["seen"].max()),
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    def run(table, team):
        return Run(prepared(tmp_path_factory.mktemp("week"), train=table, target="churned", **TEAMS[team]), [], HEAD)

    return run


@pytest.fixture(scope="module")
def champions(run):
    return {team: run(customers(team), team) for team in TEAMS}


@pytest.mark.parametrize("team", TEAMS)
@pytest.mark.parametrize("week", SPOILT)
def test_a_spoilt_week_is_held_back_with_its_cause(week, team, run, champions):
    spoil, cause = SPOILT[week]
    challenger = run(spoil(customers(team, 0, 1100)), team)
    ruling = challenger.against(champions[team])
    assert not ruling.promoted
    assert cause in ruling.reason
    assert not challenger.against(replace(champions[team].entrant, kept=None)).promoted, "even with no evidence"


@pytest.mark.parametrize("team", TEAMS)
@pytest.mark.parametrize("week", HONEST)
def test_an_honest_week_is_promoted(week, team, run, champions):
    ruling = run(HONEST[week](team), team).against(champions[team])
    assert ruling.promoted, ruling.reason


@pytest.mark.parametrize("team", TEAMS)
def test_a_spoilt_window_of_new_rows_fails_on_the_champions_rows(team, run, champions):
    table = customers(team, 1000, 2000)
    assert not run(table.assign(churned=swapped(table["churned"])), team).against(champions[team]).promoted
    assert "other units" in run(table.assign(spend=100 * table["spend"]), team).against(champions[team]).reason


def test_a_weak_leak_shows_by_being_empty_where_the_label_is(run, champions):
    table = customers("few labels", 0, 1100)
    outcome = table["churned"].mask(table.index % 20 == 0, swapped(table["churned"]))
    ruling = run(table.assign(outcome=outcome), "few labels").against(champions["few labels"])
    assert "filled in only where the label is" in ruling.reason


@pytest.mark.parametrize("team", TEAMS)
def test_labels_that_were_overwritten_with_a_word_are_no_new_class(team, run, champions):
    table = customers(team, 0, 1100)
    is_lost = (np.random.default_rng(0).random(1100) < 0.45) & table["churned"].notna()
    challenger = run(table.assign(churned=table["churned"].mask(is_lost, "pending")), team)
    assert not challenger.against(champions[team]).promoted


def test_ids_that_start_again_are_no_rewriting(run, champions):
    table = customers("ids", 500, 1500).assign(id=range(1000))
    assert run(table, "ids").against(champions["ids"]).promoted


def test_shuffled_new_labels_are_told_from_those_of_doubtful_rows(run, champions):
    old = customers("few labels")
    new = customers("no ids", 1000, 3000)
    shuffled = new[:50].assign(churned=mixed(new["churned"][:50]))
    assert (
        "labels that are new" in run(pd.concat([old, shuffled]), "few labels").against(champions["few labels"]).reason
    )
    chances = champions["few labels"].model.predict(new)["p_yes"]
    doubtful = new.loc[(chances - 0.5).abs().nsmallest(60).index]
    assert run(pd.concat([old, doubtful]), "few labels").against(champions["few labels"]).promoted


def test_large_data_is_judged_on_samples_that_hold_the_same_rows(run, monkeypatch):
    monkeypatch.setattr(sample, "MOST_ROWS", 150)
    champion = run(customers("few labels, ids"), "few labels, ids")
    table = customers("few labels, ids", 0, 1100)[::-1]
    assert len(champion.entrant.evidence) < 300
    assert run(table, "few labels, ids").against(champion).promoted
    assert "rewritten" in run(table.assign(age=mixed(table["age"])), "few labels, ids").against(champion).reason


def test_photos_replaced_by_noise_are_held_back_with_no_labels_at_all(tmp_path):
    digits = (load_digits().images * 15).astype(np.uint8)
    noise = np.random.default_rng(0).integers(0, 255, digits[:200].shape, np.uint8)
    layers = [{"kind": "kmeans", "units": 8, "patch": 3, "pool": 3}]

    def stack(*parts):
        return Run(prepared(tmp_path, train=np.concatenate(parts)), layers)

    champion = stack(digits[:400:2])
    assert stack(digits[1:400:2]).against(champion).promoted
    assert stack(digits[:1000]).against(champion).promoted
    for parts in ([noise], [noise[:180], digits[1:40:2]], [digits[:400:2], noise, 254 - noise]):
        assert "are unlike them" in stack(*parts).against(champion).reason
    assert "distinct rows have gone" in stack(digits[:10].repeat(20, axis=0)).against(champion).reason


def test_photos_may_change_their_usual_size_and_gain_colour(tmp_path):
    digits = load_digits()

    def folder(name, count, side, kinds=("even", "odd")):
        for number in range(count):
            path = tmp_path / name / kinds[digits.target[number] % 2] / f"{number}.png"
            path.parent.mkdir(parents=True, exist_ok=True)
            pixels = (digits.images[number] * 15).astype(np.uint8)
            later = Image.fromarray(np.dstack([pixels // 2, pixels, pixels])).resize((side, side))
            (Image.fromarray(pixels) if number < 300 else later).save(path)
        return Run(prepared(tmp_path, train=name, test_fraction=0.3), [], HEAD)

    champion = folder("first", 300, 8)
    assert (ruling := folder("more", 700, 12).against(champion)).promoted, ruling.reason
    assert not folder("swapped", 700, 12, ("odd", "even")).against(champion).promoted


def test_a_stray_row_does_not_jam_the_gate(run):
    table = customers("ids", 0, 1100)
    table.loc[::50, ["spend", "visits", "age", "tenure"]] = -999
    assert run(table, "ids").against(run(table[:1000], "ids")).promoted


def test_a_stack_is_defended_too_but_a_few_labelled_rows_may_tune_it(tmp_path):
    table = customers("ids")
    layers = [{"kind": "autoencoder", "units": 4, "epochs": 1}]

    def run(rows, head=None):
        return Run(prepared(tmp_path, train=rows, id="id", target="churned"), layers if head is None else [], head)

    champion = run(table.assign(churned=None))
    assert "lost its values" in run(table.assign(churned=None, spend=0, visits=0, age=0)).against(champion).reason
    assert "gives the target away" in run(table.assign(left=table["churned"]), HEAD).against(champion).reason
    assert run(table[:200], HEAD).against(champion).promoted


def test_a_sequence_is_judged_by_its_readings(tmp_path):
    def recordings(count, classes):
        step = np.tile(np.arange(200), count)
        recording = np.arange(count).repeat(200)
        signal = recording % 2 + 0.3 * np.random.default_rng(0).normal(size=len(step))
        table = pd.DataFrame({"take": recording, "step": step, "x": signal, "state": np.take(classes, recording % 2)})
        sequence = {"by": "take", "time": "step", "window": 16}
        return Run(prepared(tmp_path, train=table, target="state", sequence=sequence, test_fraction=0), [], HEAD)

    champion = recordings(10, ["idle", "busy"])
    assert recordings(12, ["idle", "busy"]).against(champion).promoted
    assert "rewritten" in recordings(12, ["busy", "idle"]).against(champion).reason
