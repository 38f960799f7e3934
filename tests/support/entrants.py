"""Champions and challengers, trained as a run trains them but with no service."""

from greedy_core.datasets.folds import deal
from greedy_core.datasets.spent import SpentLabels
from greedy_core.evaluation.comparison.trials import MIN_TEST_ROWS
from greedy_core.evaluation.cross_validation import CrossValidation
from greedy_core.evaluation.effort import Effort
from greedy_core.evaluation.promotion.entrant import Entrant
from greedy_core.evaluation.promotion.evidence import Evidence
from greedy_core.evaluation.promotion.gate import rule
from greedy_core.stack import Output
from greedy_core.training.session import Session
from tests.support.tables import trained


class Run:
    """`entrant` is as its run would register it, and `with_folds` as the gate may ask for it."""

    def __init__(self, data, layers=(), finetune=None):
        self.data = data
        self.model = trained(data, list(layers), finetune)
        has_test_score = data.test_labels is not None and len(data.test_labels.known) >= MIN_TEST_ROWS
        self.has_folds = self.model.predicts and not has_test_score
        self.entrant = self._entrant(self._folds() if self.has_folds else None)

    def with_folds(self):
        return None if self.has_folds else self._entrant(self._folds())

    def against(self, champion):
        return rule(getattr(champion, "entrant", champion), self.entrant, self.with_folds)

    def _folds(self):
        data = self.data
        folds = deal(data.labels, 5, seed=0)
        shared = Output(self.model.stack, lambda: data.train)
        tuner = self.model.tuned.settings
        return CrossValidation(data.train, folds, shared, [], tuner, Effort(folds=5), [], 0).run(Session())

    def _entrant(self, folds):
        evidence = Evidence.from_bytes(Evidence.of(self.data, folds).to_bytes())
        hashes = self.data.train_hashes()
        spent = self.data.spent_labels() or SpentLabels(hashes)
        error = Entrant(self.model, hashes, spent, evidence, None).scores.error if self.model.predicts else None
        return Entrant(self.model, hashes, spent, evidence, error)
