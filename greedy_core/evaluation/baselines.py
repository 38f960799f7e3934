"""The usual alternatives to a network, fitted on the same features and the same labelled rows.

scikit-learn is imported where it is used: that takes as long as torch does, and many runs fit no baseline.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..datasets.dataset import Dataset
from ..datasets.folds import Fold, cross_val_predict, deal
from ..datasets.split import draw_labels
from ..features.text import texts_of
from ..learners.ngrams import TfIdf, sample_texts
from ..modalities import modality_of
from ..modalities.base import Baseline
from ..randomness import Random
from ..task.labels import Labels

BASELINES = ("linear", "pca_linear", "random_forest", "boosted_trees")
CATBOOST = "catboost"  # one more, if its extra is installed
TFIDF = "tfidf_linear"  # and one for text
FOLDS = 5
FEW_CELLS = 50_000  # up to this many rows × features, a choice uses every fold; beyond it, one is steady enough
RIDGE_ROWS = 2000  # of the labels, for a modality's own baseline
TAG_TREES = 40  # of boosting, for each tag
TAG_TREE_FEATURES = 50
PCA_CELLS = 10_000_000
PCA_COMPONENTS = 50
CATBOOST_WORK = 300  # features × outputs; beyond this, its defaults would take minutes for each fit

Predictor = Callable[[Tensor], Tensor]  # features to [rows, classes] probabilities, or to [rows, 1] values
Fitted = Callable[[Any], Tensor]  # the same, from what the baseline sees of them


def available_baselines(notes: list[str]) -> tuple[str, ...]:
    """`BASELINES`, and CatBoost too unless it is missing, which is noted."""
    if find_spec("catboost"):
        return (*BASELINES, CATBOOST)
    notes.append('CatBoost is not among the methods. To add it: pip install "greedy-pretrain[catboost]"')
    return BASELINES


def constant_guess(labels: Labels) -> Predictor:
    """The model that always answers the commonest class, or the mean."""
    constant = labels.given.targets.mean(dim=0)
    return lambda features: constant.expand(len(features), -1)


def fit_baseline(name: str, data: Dataset, labels: Labels, *, seed: int = 0) -> Predictor:
    """Fits one of `BASELINES`, CatBoost, `encoder_linear` to an encoder's output, or `TFIDF` to rows with text.

    Where a network chooses when to stop, a baseline chooses one setting, on validation rows taken from the same
    labels, and is then refitted on all of them.
    """
    predict = _fit_baseline(name, data, labels, seed)
    if not labels.task.has_cut_off:
        return predict
    # The cut-off gives rows as many tags as the labelled rows have.
    scores = predict(data.sample(RIDGE_ROWS, seed))
    cut_off = scores.flatten().quantile(1 - labels.given.targets.mean())
    return lambda features: (labels.task.sharpness * (predict(features) - cut_off - 1e-6)).sigmoid()


def _fit_baseline(name: str, data: Dataset, labels: Labels, seed: int) -> Predictor:
    own = modality_of(data.layout).own_baseline(data.layout)
    if own and own.name == name:
        return _ridge_on(own, data, draw_labels(labels, max(RIDGE_ROWS, labels.task.outputs), seed), seed)
    project = _projection(name, data, seed)
    family = _Classifiers if labels.task.classes else _Taggers if labels.task.has_cut_off else _Regressors
    predict = family(name, project(data.take(labels.known)), labels.given, seed).best()
    return lambda features: predict(project(features.cpu()))


def _ridge_on(baseline: Baseline, data: Dataset, labels: Labels, seed: int) -> Predictor:
    """Ridge regression on standardised features, with the penalty that has the least leave-one-out error."""
    from sklearn.linear_model import RidgeCV
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    rows = data.take(labels.known)
    features = baseline.features(rows, Random(seed))
    model = make_pipeline(StandardScaler(), RidgeCV(alphas=np.logspace(-3, 4, 12)))
    model.fit(features(rows).double().numpy(), labels.given.targets.numpy())
    return lambda new: torch.tensor(model.predict(features(new.cpu()).numpy())).float().reshape(len(new), -1)


def _projection(name: str, data: Dataset, seed: int) -> Callable[[Tensor], np.ndarray]:
    """What the baseline sees of the features. Trees can do little with a raw series, so a modality may sum it up."""
    if name == TFIDF:
        return _weighted_ngrams(data, seed)
    if name == "pca_linear":
        return _principal_components(data, seed)
    if name == "linear":
        return Tensor.numpy
    return lambda features: modality_of(data.layout).plain_features(features, data.layout).numpy()


def _principal_components(data: Dataset, seed: int) -> Callable[[Tensor], np.ndarray]:
    from sklearn.decomposition import PCA

    # Like pretraining, PCA gets to see the unlabelled rows.
    x = data.sample(max(PCA_CELLS // data.layout.width, 100), seed).numpy()
    pca = PCA(min(PCA_COMPONENTS, len(x), max(1, x.shape[1] // 2)), random_state=seed)
    with np.errstate(invalid="ignore"):  # constant data has no variance to explain
        pca.fit(x)
    return lambda features: pca.transform(features.numpy())


def _weighted_ngrams(data: Dataset, seed: int) -> Callable[[Tensor], Any]:
    """Each text as a sparse row of TF-IDF weights, beside the other columns."""
    from scipy import sparse

    weighers = [TfIdf.fit(texts) for texts in sample_texts(data, seed)]
    others = data.layout.width - sum(data.layout.texts)

    def project(features: Tensor) -> Any:
        columns = texts_of(features.numpy(), data.layout)
        weighted = [weigh(texts) for weigh, texts in zip(weighers, columns, strict=True)]
        return sparse.hstack([*weighted, sparse.csr_matrix(features[:, :others].numpy())], format="csr")

    return project


@dataclass(frozen=True)
class _Regressors:
    """One kind of baseline for a number, and the rows to fit it to."""

    name: str
    x: Any
    labels: Labels
    seed: int

    def best(self) -> Fitted:
        labels = self.labels
        if self.name == CATBOOST:  # users run it as it comes
            return self._fit(self._catboost(), {}, labels)
        if self.name == "random_forest" and len(labels.values.unique()) > 1 and labels.groups is None:
            # A forest brings its own validation rows: those that each tree left out. But they would split groups.
            forests = [(self._estimator(), setting) for setting in self._candidates()]
            fits = [self._fit(forest, setting, labels) for forest, setting in forests]
            return fits[np.argmin([labels.squared_error(self._out_of_bag(forest)) for forest, _ in forests])]
        return self._fit(self._estimator(), self._choose(), labels)

    def _estimator(self) -> Any:
        rows, width = self.x.shape
        if self.name == "random_forest":
            return self._forest().set_params(oob_score=True, random_state=self.seed, n_jobs=torch.get_num_threads())
        if self.name == "boosted_trees":
            return self._boosting().set_params(
                min_samples_leaf=min(20, max(2, rows // 20)),  # the usual 20 leaves a few dozen rows no split
                max_bins=255 if width <= 100 else 32,
                early_stopping=False,
                warm_start=True,
                random_state=self.seed,
            )
        return self._linear()

    def _catboost(self) -> Any:
        import catboost

        width = self.x.shape[1]
        outputs = self.labels.task.outputs
        settings: dict[str, Any] = {"random_seed": self.seed, "thread_count": torch.get_num_threads()}
        if width * (outputs if outputs > 2 else 1) > CATBOOST_WORK:
            settings |= {"iterations": 300, "learning_rate": 0.1, "border_count": 32, "rsm": min(1, 30 / width)}
        boosting = catboost.CatBoostClassifier if outputs > 1 else catboost.CatBoostRegressor
        return boosting(**settings, verbose=False, allow_writing_files=False)

    def _candidates(self) -> list[dict[str, float]]:
        """From the most regularised to the least."""
        if self.name == "random_forest":
            return [{"min_samples_leaf": rows} for rows in (5, 1)]
        if self.name == "boosted_trees":
            return [{"max_iter": rounds} for rounds in (10, 25, 50, 100, 200)]
        return [self._penalised(penalty) for penalty in (1e3, 100, 10, 1, 0.1, 0.01)]

    def _choose(self) -> dict[str, float]:
        """The candidate with the lowest validation loss. The search ends once that loss is clearly rising."""
        folds = deal(self.labels, FOLDS, self.seed)[: FOLDS if self.x.size <= FEW_CELLS else 1]
        # Each fold keeps its estimator, so that the next candidate continues from the last.
        estimators = {fold: self._estimator() for fold in folds}

        def predict(candidate: dict[str, float], fold: Fold) -> Tensor:
            return self._fit(estimators[fold], candidate, fold.visible)(self.x[fold.held.numpy()])

        best: dict[str, float] = {}
        lowest = np.inf
        for candidate in self._candidates() if folds else ():
            outputs, truth = cross_val_predict(folds, partial(predict, candidate))
            loss = truth.squared_error(outputs)
            if loss < lowest:
                best = candidate
                lowest = loss
            elif loss > 1.02 * lowest:
                break
        return best

    def _fit(self, estimator: Any, setting: dict[str, float], labels: Labels) -> Fitted:
        from sklearn.exceptions import ConvergenceWarning

        if not np.ptp(labels.given.values.numpy()):  # scikit-learn refuses a single class
            return lambda x: labels.given.targets[0].expand(x.shape[0], -1)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            warnings.filterwarnings("ignore", "The number of unique classes")
            estimator.set_params(**setting).fit(self.x[labels.known.numpy()], self._y(labels.given))
        return partial(self._outputs, estimator)

    def _y(self, labels: Labels) -> np.ndarray:
        return labels.values.numpy()

    def _forest(self) -> Any:
        from sklearn.ensemble import RandomForestRegressor

        width = self.x.shape[1]
        return RandomForestRegressor(max_features=min(width, max(10, width // 3)))

    def _boosting(self) -> Any:
        from sklearn.ensemble import HistGradientBoostingRegressor

        return HistGradientBoostingRegressor()

    def _linear(self) -> Any:
        from sklearn.linear_model import Ridge

        return Ridge()

    def _penalised(self, penalty: float) -> dict[str, float]:
        return {"alpha": penalty}

    def _outputs(self, estimator: Any, x: Any) -> Tensor:
        return torch.tensor(estimator.predict(x)).float().reshape(x.shape[0], -1)

    def _out_of_bag(self, forest: Any) -> Tensor:
        return torch.tensor(forest.oob_prediction_).reshape(len(forest.oob_prediction_), -1)


class _Taggers(_Regressors):
    """The same kinds, fitted to a column of zeros and ones for each tag."""

    def best(self) -> Fitted:
        if self.name not in ("boosted_trees", CATBOOST):
            return super().best()
        from sklearn.multioutput import MultiOutputRegressor

        if self.name == CATBOOST:
            from catboost import CatBoostRegressor

            settings = self._catboost().get_params() | {"loss_function": "MultiRMSE", "allow_const_label": True}
            return self._fit(CatBoostRegressor(**settings), {}, self.labels)
        share = min(1, TAG_TREE_FEATURES / self.x.shape[1])
        boosting = self._estimator().set_params(max_iter=TAG_TREES, max_features=float(share))
        return self._fit(MultiOutputRegressor(boosting), {}, self.labels)

    def _y(self, labels: Labels) -> np.ndarray:
        return labels.targets.numpy()

    def _forest(self) -> Any:
        return super()._forest().set_params(max_features="sqrt")


class _Classifiers(_Regressors):
    """The same kinds, for classes."""

    def _forest(self) -> Any:
        from sklearn.ensemble import RandomForestClassifier

        return RandomForestClassifier()

    def _boosting(self) -> Any:
        from sklearn.ensemble import HistGradientBoostingClassifier

        return HistGradientBoostingClassifier()

    def _linear(self) -> Any:
        from sklearn.linear_model import LogisticRegression

        return LogisticRegression(max_iter=200, warm_start=True)

    def _penalised(self, penalty: float) -> dict[str, float]:
        return {"C": 1 / penalty}

    def _outputs(self, estimator: Any, x: Any) -> Tensor:
        return self._of_every_class(estimator, estimator.predict_proba(x))

    def _out_of_bag(self, forest: Any) -> Tensor:
        return self._of_every_class(forest, forest.oob_decision_function_)

    def _of_every_class(self, estimator: Any, probabilities: np.ndarray) -> Tensor:
        """Some classes may be absent from the rows that it was fitted to."""
        return torch.tensor(probabilities).float() @ self.labels.task.targets(torch.tensor(estimator.classes_))
