"""Several tags a row with few labels: `init`'s spec beside one classifier a tag.

python benchmarks/tags.py FOLDER [--hub] [--labels 200] [--draws 3] [--validate]

FOLDER holds train.csv and test.csv, with the columns `text` and `tags`. The rivals are logistic regressions, whose
penalty and cut-off are chosen on out-of-fold predictions. `--validate` scores on training rows whose labels are hidden.
"""

import argparse
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import torch
import yaml
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.multiclass import OneVsRestClassifier

from greedy_core.datasets.prepare import prepare
from greedy_core.finetune import fine_tune
from greedy_core.model import Model
from greedy_core.spec import parse_spec
from greedy_core.stack import pretrain
from greedy_core.suggest import suggest


def one_classifier_a_tag(train, flags: np.ndarray, test) -> np.ndarray:
    choices = {}
    for strength in (10, 100, 1000):
        model = OneVsRestClassifier(LogisticRegression(C=strength))
        held = cross_val_predict(model, train, flags, cv=KFold(4), method="predict_proba")
        for cut_off in np.arange(0.05, 0.55, 0.025):
            choices[strength, cut_off] = f1_score(flags, held > cut_off, average="micro")
    strength, cut_off = max(choices, key=choices.get)
    return OneVsRestClassifier(LogisticRegression(C=strength)).fit(train, flags).predict_proba(test) > cut_off


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--hub", action="store_true")
    parser.add_argument("--labels", type=int, default=200)
    parser.add_argument("--draws", type=int, default=3)
    parser.add_argument("--validate", action="store_true")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "Label .* is present in all training examples")
    train, test = (pd.read_csv(options.folder / name) for name in ("train.csv", "test.csv"))
    names = pd.concat([train, test])["tags"].str.get_dummies().columns.drop("none", errors="ignore")

    def flags(tags: pd.Series) -> np.ndarray:
        return tags.str.get_dummies().reindex(columns=names, fill_value=0).to_numpy()

    scores = []
    for draw in range(options.draws):
        labelled = train.sample(options.labels, random_state=draw)
        scored = train.drop(labelled.index) if options.validate else test
        with TemporaryDirectory() as scratch:
            path = Path(scratch, "train.csv")
            train.assign(tags=labelled["tags"]).to_csv(path, index=False)
            spec = parse_spec(yaml.safe_load(suggest([path], str(path), "tags", hub=options.hub)))
            data = prepare(spec.data, Path(scratch, "data"), seed=0)
            stack = pretrain(spec.resolved_layers(data.train.layout, data.train.rows, 0), data.train, seed=0)
            found = {}
            for name, tuner in (
                ("greedy", spec.finetune),
                ("no guesses", spec.finetune.model_copy(update={"guesses": 0})),
            ):
                model = Model(
                    data.preprocessor, stack, fine_tune(tuner, stack, data.train, data.labels, seed=0), data.target
                )
                found[name] = flags(model.predict(scored[["text"]])["prediction"])
        codes = [torch.tensor(model.embed(rows[["text"]]).to_numpy()) for rows in (labelled, scored)]
        known, new = ((part / codes[0].norm(dim=1).mean()).numpy() for part in codes)
        found["a classifier a tag, on the same codes"] = one_classifier_a_tag(known, flags(labelled["tags"]), new)
        weigh = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True).fit(train["text"])
        known, new = (weigh.transform(rows["text"]) for rows in (labelled, scored))
        found["on TF-IDF"] = one_classifier_a_tag(known, flags(labelled["tags"]), new)
        scores.append({name: f1_score(flags(scored["tags"]), tags, average="micro") for name, tags in found.items()})
    print(pd.DataFrame(scores).mean().round(3).to_string())


if __name__ == "__main__":
    main()
