"""From a run to a file that onnxruntime and numpy alone can use."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import greedy
from greedy_core import export
from tests.support.tiny import table_spec

PAGE = Path(__file__).parents[2] / "docs/export.md"
NOTHING_ELSE = "import sys; assert not {'torch', 'pandas', 'onnx', 'greedy_core'} & set(sys.modules)"


def test_the_pages_example_gives_what_predict_gives(services, cli, monkeypatch):
    # Barely trained features hardly vary, and an exact head on them magnifies rounding.
    greedy.run(table_spec(), ["layers.0.epochs=50", "layers.1.epochs=50"])
    result = cli("export", "churn", "-o", "churn.onnx", "--json").json
    assert [port["name"] for port in result["inputs"]] == ["spend", "visits", "plan"]
    assert [port["name"] for port in result["outputs"]] == ["prediction", "probabilities", "features"]
    assert (result["classes"], result["notes"]) == (["no", "yes"], [])

    (example,) = re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.S)
    program = f"{example}\n{NOTHING_ELSE}\nprint(*probabilities[:, 1])"
    printed = subprocess.check_output([sys.executable, "-c", program], text=True)
    rows = {"spend": [61.5, 40.0], "visits": [None, 18], "plan": ["pro", "never seen"]}
    expected = greedy.predict("churn", rows)["p_yes"].tolist()
    assert list(map(float, printed.split())) == pytest.approx(expected, abs=1e-4)

    assert "spend" in cli("export", "churn", "-o", "churn.onnx").out
    assert "must end in .onnx" in cli("export", "churn", "-o", "train.csv").err
    monkeypatch.setattr(export, "find_spec", lambda name: None)
    with pytest.raises(greedy.InputError, match=r'pip install "greedy-pretrain\[export\]"'):
        greedy.export("churn", "other.onnx")
