from pathlib import Path

import pytest

from tests.support.tiny import table_spec

QUICK = ("--set", "finetune={kind: backprop, epochs: 20}", "--set", "data.label_budget=30")


def test_compare_reuses_the_runs_layers_and_registers_nothing(services, cli):
    spec = table_spec()
    run = cli("run", spec, *QUICK, "--json").json
    result = cli("compare", spec, *QUICK, "--repeats", "2", "--json").json

    assert result["layers"] == [{"digest": layer["digest"], "reused": True} for layer in run["layers"]]
    assert (result["labels"], result["repeats"], result["cross_validated"]) == (30, 2, False)
    assert result["verdict"] in ("helps", "hurts", "inconclusive")
    assert len(result["methods"]) == 7
    assert all(found["interval"][0] <= found["error"] <= found["interval"][1] for found in result["methods"].values())
    assert result["methods"][result["best"]]["error"] < 0.2
    assert result["summary"][0] in Path(result["report"]).read_text(encoding="utf-8")
    assert len(cli("models", "--json").json["models"]) == 1

    again = cli("compare", spec, *QUICK, "--repeats", "2")
    assert result["summary"][1] in again.out
    assert "boosted_trees" not in again.err  # no method was fitted again


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--repeats", "1"], "Use 2 to 100"),
        (["--set", "data.target=null", "--set", "finetune=null"], "needs labels"),
        (["--set", "data.label_budget=4"], "at least 10 labelled training rows"),
    ],
)
def test_what_cannot_be_compared_is_refused(home, cli, arguments, message):
    result = cli("compare", table_spec(), *arguments)
    assert result.code == 2
    assert message in result.err
