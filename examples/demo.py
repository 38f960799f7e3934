"""`make demo`: train on scikit-learn's digits, draw samples, and say where the report is."""

import os
import runpy
from pathlib import Path

import greedy
from greedy_cli.progress import showing_progress
from greedy_cli.train import show_run

examples = Path(__file__).absolute().parent
home = Path(os.environ.get("GREEDY_HOME", ".greedy")).absolute()

# The demo is always embedded, even beside the .env of a team's services: an empty setting counts as none.
os.environ |= dict.fromkeys(("GREEDY_STORE", "PREFECT_API_URL", "MLFLOW_TRACKING_URI"), "")
os.environ["GREEDY_HOME"] = str(home)

runpy.run_path(str(examples / "digits.py"))
with showing_progress():
    result = greedy.run(examples / "digits.yaml")
    greedy.sample(result["model"], 100, home / "digits.png")
show_run(result)
print(f"\nThe samples are in {home / 'digits.png'}\nThe report is {result['report']}")
