"""Finding anomalies with `init`'s unedited spec, beside what a user would write in ten lines.

python benchmarks/anomalies.py tiles FOLDER [--hub]   # train/, test/good/, test/KIND/ and masks/NAME.png
python benchmarks/anomalies.py pump FILE.csv ...      # SKAB: train on the first 400 readings, and score the rest
python benchmarks/anomalies.py tables TABLE.csv ...   # each has a column `label`; its rarest class is left out

The tiles' run registers a model in GREEDY_HOME. Choices were made on their half 0.
With `--bad 0.02`, that share of a table's training rows is of the class that was left out.
"""

import argparse
import resource
import time
import zlib
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import yaml
from PIL import Image
from scipy.ndimage import distance_transform_edt
from sklearn.covariance import EmpiricalCovariance
from sklearn.ensemble import IsolationForest
from sklearn.metrics import f1_score, roc_auc_score
from sklearn.neighbors import NearestNeighbors

import greedy
from greedy_core.anomaly.fitting import fit_detector
from greedy_core.datasets.prepare import prepare
from greedy_core.model import Model
from greedy_core.readers.notes import Notes
from greedy_core.spec import parse_spec
from greedy_core.stack import pretrain
from greedy_core.suggest import suggest

BESIDE = 16  # pixels from a defect, within which a map's peak counts
PUMP_TRAINING = 400
TABLE_ROWS = 6000


def spec_for(data: Path, hub: bool = False) -> dict:
    return yaml.safe_load(suggest([data], str(data), settings={"task": "anomaly"}, hub=hub))


def trained(data: Path) -> Model:
    """As a run would, with no services."""
    spec = parse_spec(spec_for(data))
    with TemporaryDirectory() as scratch:
        prepared = prepare(spec.data, Path(scratch), seed=0)
        rows = prepared.train
        stack = pretrain(spec.resolved_layers(rows.layout, rows.rows, 0), rows, seed=0)
        detector = fit_detector(stack, rows, prepared.preprocessor, seed=0, thorough=True, groups=prepared.groups)
    return Model(prepared.preprocessor, stack, target=prepared.target, detector=detector)


def scored(train: pd.DataFrame, test: pd.DataFrame) -> pd.DataFrame:
    with TemporaryDirectory() as scratch:
        train.to_csv(Path(scratch, "train.csv"), index=False)
        return trained(Path(scratch, "train.csv")).score(test, notes=Notes())


def tiles(options: argparse.Namespace) -> None:
    (folder,) = options.paths
    began = time.perf_counter()
    result = greedy.run(spec_for(folder / "train", options.hub) | {"name": "tiles-hub" if options.hub else "tiles"})
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
    print(f"The run took {time.perf_counter() - began:.0f} s and {peak_mb:,.0f} MB. Its report: {result['report']}")
    model = greedy.load(result["model"])
    print(f"Planted faults caught: {model.detector.caught}")
    lines = []
    for path in sorted(folder.glob("test/*/*")):
        half = zlib.crc32(path.name.encode()) % 2
        if half and options.tuning_half:
            continue
        began = time.perf_counter()
        scores, maps = model.inspect([path.read_bytes()], notes=Notes())
        line = {"half": half, "bad": path.parent.name != "good", "seconds": time.perf_counter() - began}
        if line["bad"]:
            away = distance_transform_edt(np.asarray(Image.open(folder / f"masks/{path.stem}.png").convert("L")) < 128)
            heat = np.asarray(Image.fromarray(maps[0]).resize(away.shape[::-1], Image.Resampling.BILINEAR))
            line["peak"] = float(away.flat[heat.argmax()] <= BESIDE)
        lines.append(line | scores.iloc[0].to_dict() | {"pixels": model.preprocessor.rows([path.read_bytes()])[0]})
    table = pd.DataFrame(lines)
    normal = model.preprocessor.rows([path.read_bytes() for path in sorted(folder.glob("train/*"))], Notes())
    table["neighbours"] = neighbours(thumbnails(normal), thumbnails(np.stack(table["pixels"])))
    print("| photos | AUC | nearest thumbnails | peak on the defect | recall | false alarms | seconds a photo |")
    for name, part in [("all", table), *table.groupby("half")]:
        aucs = (roc_auc_score(part["bad"], part[column]) for column in ("anomaly", "neighbours"))
        shares = (part["peak"].mean(), part["alarm"][part["bad"]].mean(), part["alarm"][~part["bad"]].mean())
        print(f"| {name} |", *(f"{figure:.3f} |" for figure in (*aucs, *shares, part["seconds"].median())))


def thumbnails(photos: np.ndarray) -> np.ndarray:
    return np.stack([np.asarray(Image.fromarray(photo.squeeze()).resize((32, 32))).ravel() for photo in photos]) / 255


def neighbours(train: np.ndarray, test: np.ndarray) -> np.ndarray:
    return NearestNeighbors(n_neighbors=5).fit(train).kneighbors(test)[0].mean(axis=1)


def pump(options: argparse.Namespace) -> None:
    aucs = []
    readings = []
    for path in options.paths:
        table = pd.read_csv(path, sep=";")
        is_bad = table["anomaly"].to_numpy()[PUMP_TRAINING:] > 0
        table = table.drop(columns=["anomaly", "changepoint"])
        scores = scored(table[:PUMP_TRAINING], table[PUMP_TRAINING:])
        values = table.drop(columns="datetime").to_numpy()
        means = pd.DataFrame(values).rolling(20, center=True, min_periods=1).mean().to_numpy()
        distances = EmpiricalCovariance().fit(means[:PUMP_TRAINING]).mahalanobis(means)
        forest = -IsolationForest(random_state=0).fit(values[:PUMP_TRAINING]).score_samples(values)
        found = {"greedy": (scores["anomaly"], scores["alarm"])}
        for name, rival in (("mahalanobis", distances), ("isolation forest", forest)):
            found[name] = (rival[PUMP_TRAINING:], rival[PUMP_TRAINING:] > np.quantile(rival[:PUMP_TRAINING], 0.99))
        aucs.append({name: roc_auc_score(is_bad, score) for name, (score, _) in found.items()})
        readings.append(pd.DataFrame({name: np.asarray(alarm) for name, (_, alarm) in found.items()}, is_bad))
    alarms = pd.concat(readings)
    print("| method | mean AUC | F1 | false alarms |")
    for name, auc in pd.DataFrame(aucs).mean().items():
        print(f"| {name} | {auc:.3f} | {f1_score(alarms.index, alarms[name]):.3f} | {alarms[name][False].mean():.3f} |")


def tables(options: argparse.Namespace) -> None:
    lines = {}
    for path in options.paths:
        table = pd.read_csv(path).sample(frac=1, random_state=0)[:TABLE_ROWS]
        labels = table.pop("label")
        is_bad = (labels == labels.value_counts().index[-1]).to_numpy()
        is_test = np.arange(len(table)) >= 0.6 * len(table)
        is_train = ~is_test & ~is_bad
        is_train[np.flatnonzero(~is_test & is_bad)[: int(options.bad * is_train.sum())]] = True
        scores = scored(table[is_train], table[is_test])
        numbers = pd.get_dummies(table).astype(float)
        scaled = ((numbers - numbers[is_train].mean()) / numbers[is_train].std().replace(0, 1)).to_numpy()
        found = {
            "greedy": scores["anomaly"],
            "isolation forest": -IsolationForest(random_state=0).fit(scaled[is_train]).score_samples(scaled[is_test]),
            "nearest neighbours": neighbours(scaled[is_train], scaled[is_test]),
        }
        lines[path.stem] = {name: roc_auc_score(is_bad[is_test], score) for name, score in found.items()}
        fresh = scores[~is_bad[is_test]]
        lines[path.stem] |= {f"false at {rate:.0%}": (fresh["p_value"] <= rate).mean() for rate in (0.01, 0.05)}
    results = pd.DataFrame(lines).T
    results.loc["mean"] = results.mean()
    print(results.round(3).to_string())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", choices=["tiles", "pump", "tables"])
    parser.add_argument("paths", type=Path, nargs="+")
    parser.add_argument("--hub", action="store_true")
    parser.add_argument("--tuning-half", action="store_true", help="only the tiles on which choices may be made")
    parser.add_argument("--bad", type=float, default=0)
    options = parser.parse_args()
    {"tiles": tiles, "pump": pump, "tables": tables}[options.data](options)


if __name__ == "__main__":
    main()
