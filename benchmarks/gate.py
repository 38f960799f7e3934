"""How often is a spoilt week held back, and how often is an honest one promoted?

python benchmarks/gate.py TABLE.csv[:LABELS] … [--target label] [--seeds 0 1] [--champion-by CHECKOUT [--gc]]

For each table, a champion is trained by the spec that `init` writes. Each week of `weeks.py` then challenges it,
through `greedy run`. Even seeds give the rows ids, and odd ones none. A model's true error is measured on rows that no
week has. With --champion-by, the champion is stored by the code in that checkout; --gc then evicts its data.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
from weeks import HONEST, SPOILT, TARGET, Team

import greedy
from greedy_core.suggest import suggest

CLEARLY_WORSE = 0.03  # in the error; for an RMSE, five times this as a share


def train_champion(spec: Path, checkout: Path | None) -> None:
    if checkout is None:
        greedy.run(spec)
        return
    packages = os.pathsep.join(str(checkout / folder) for folder in (".", "flows", "tasks", "infra"))
    command = [sys.executable, "-P", "-m", "greedy_cli", "run", str(spec)]
    subprocess.run(command, env=os.environ | {"PYTHONPATH": packages}, check=True, capture_output=True)


def true_error(model: str, team: Team) -> float:
    """On rows as they come when predicting, in which a leaked column is empty."""
    loaded = greedy.load(model)
    rows = team.later.reindex(columns=loaded.preprocessor.columns)
    predicted = loaded.predict(rows, check_units=False)["prediction"]
    if team.has_classes:
        return float((predicted.astype(str) != team.later[TARGET]).mean())
    return float(((predicted - team.later[TARGET].astype(float)) ** 2).mean() ** 0.5)


def challenge(name: str, team: Team, arguments: argparse.Namespace) -> list[dict]:
    file = Path(f"{name}.csv")
    spec = Path(f"{name}.yaml")
    team.first_week().to_csv(file, index=False)
    spec.write_text(suggest([file], file.name, TARGET))
    train_champion(spec, arguments.champion_by)
    if arguments.gc:
        greedy.gc()
    champion = f"{name}/1"
    usual = true_error(champion, team)

    found = []
    for week in (*HONEST, *SPOILT):
        table = team.written(week)
        if table is None:
            continue
        table.to_csv(file, index=False)
        outcome = {"table": name, "week": week.__name__, "honest": week in HONEST, "usual": usual}
        try:
            result = greedy.run(spec)
        except greedy.InputError as error:
            found.append(outcome | {"promoted": False, "error": None, "reason": str(error)})
        else:
            decision = {key: result["promotion"][key] for key in ("promoted", "reason")}
            found.append(outcome | decision | {"model": result["model"], "error": true_error(result["model"], team)})
            greedy.promote(champion)
        error = found[-1]["error"] or usual
        found[-1]["worse"] = error - usual > (CLEARLY_WORSE if team.has_classes else 5 * CLEARLY_WORSE * usual)
        print(json.dumps(found[-1]), flush=True)
    return found


def summarise(weeks: pd.DataFrame) -> None:
    honest = weeks[weeks["honest"]]
    harmful = weeks[~weeks["honest"] & weeks["worse"]]
    print(f"honest weeks promoted: {honest['promoted'].sum()} of {len(honest)}", file=sys.stderr)
    print(f"spoilt and clearly worse, held back: {(~harmful['promoted']).sum()} of {len(harmful)}", file=sys.stderr)
    wrong = pd.concat([honest[~honest["promoted"]], harmful[harmful["promoted"]]])
    print(wrong[["table", "week", "usual", "error", "reason"]].to_string(index=False), file=sys.stderr)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="+")
    parser.add_argument("--target", default="label")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1])
    parser.add_argument("--champion-by", type=Path)
    parser.add_argument("--gc", action="store_true")
    arguments = parser.parse_args()
    found = []
    for seed in arguments.seeds:
        for table in arguments.tables:
            path, _, labels = table.partition(":")
            rows = pd.read_csv(path, dtype=str, keep_default_na=False).rename(columns={arguments.target: TARGET})
            team = Team(rows, labels=int(labels) if labels else None, seed=seed)
            found += challenge(f"{Path(path).stem}-{seed}", team, arguments)
    summarise(pd.DataFrame(found))


if __name__ == "__main__":
    main()
