import re
from pathlib import Path


def test_the_example_runs(services):
    (example,) = re.findall(r"```python\n(.*?)```", (Path(__file__).parents[2] / "docs/python.md").read_text(), re.S)
    exec(example, names := {})
    assert len(names["predictions"]) == 119
