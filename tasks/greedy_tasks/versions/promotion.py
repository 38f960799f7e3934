"""Judging a new version: it becomes the champion or the challenger, and the reason is kept with it."""

import json
from collections.abc import Callable
from dataclasses import asdict, replace
from typing import Any

import numpy as np
from pydantic import Field

from greedy_core.datasets.spent import SpentLabels
from greedy_core.errors import InputError
from greedy_core.evaluation.drift import Drift
from greedy_core.evaluation.promotion.entrant import Entrant
from greedy_core.evaluation.promotion.evidence import Evidence
from greedy_core.evaluation.promotion.gate import rule
from greedy_core.evaluation.promotion.rules import Ruling, held_back
from greedy_core.model import Model
from greedy_core.readers.raw import take
from greedy_core.spec import Spec
from greedy_infra.registry import CHALLENGER, Version
from greedy_infra.retry import ServiceError
from greedy_infra.services import Services
from greedy_infra.store import Stored

from ..scoring.folds import own_folds_job
from ..stored.hub_codes import model_with_stored_codes
from ..stored.records import FoldsRecord, Job, Parts
from .evidence import evidence_of, kept_evidence
from .registered import load_model, spent_labels, trained_rows

PROMOTION_TAG = "greedy.promotion"
# The decision is kept in a tag, and those are limited in size.
MAX_REASON = 1000
MAX_DRIFTED = 50


class Decision(Stored, frozen=True):
    promoted: bool
    reason: str
    against: str | None = None  # the champion's URI
    metric: str | None = None
    champion: float | None = None
    challenger: float | None = None
    rows: int = 0
    drift: list[dict[str, Any]] = Field(default_factory=list)  # of the challenger's training data from the champion's


def judge(
    services: Services, version: Version, spec: Spec, parts: Parts, cross_validate: Callable[[Job], FoldsRecord]
) -> Decision:
    """Decide on the version that the spec made of these parts, unless that has been done.

    A version is judged once, so a later run of its spec doesn't undo a rollback.
    """
    registry = services.registry

    def decided() -> Decision | None:
        tag = registry.resolve(version.uri).tags.get(PROMOTION_TAG)
        return Decision.model_validate_json(tag) if tag else None

    # The gate may fit folds, so it rules outside the lock, and rules again if the champion changed meanwhile.
    while True:
        if earlier := decided():
            return earlier
        champion = registry.champion(version.name)
        if champion is None:
            decision = Decision(promoted=True, reason="there was no champion")
        elif champion.number == version.number:
            decision = Decision(promoted=True, reason="it is the champion already")
        else:
            decision = _against(services, champion, version, spec, parts, cross_validate)

        with registry.changing(version.name):
            current = registry.champion(version.name)
            if decided() or (current and current.number) != (champion and champion.number):
                continue
            if decision.promoted:
                registry.crown(version)
            else:
                registry.point(CHALLENGER, version)
            registry.tag(version, PROMOTION_TAG, decision.model_dump_json())
            return decision


def _against(
    services: Services,
    champion: Version,
    version: Version,
    spec: Spec,
    parts: Parts,
    cross_validate: Callable[[Job], FoldsRecord],
) -> Decision:
    store = services.store
    try:
        holder = entrant(services, champion)
    except (InputError, ServiceError) as error:
        if error.__cause__:  # an outage decides nothing: the next run judges this version
            raise
        return _decision(held_back(f"the champion can't be opened: {error}"), champion, version)
    challenger = entrant(services, version)

    def with_folds() -> Entrant | None:
        job = None if parts.folds else own_folds_job(store, spec, parts)
        if job is None:
            return None
        return replace(challenger, kept=evidence_of(store, parts.model_copy(update={"folds": cross_validate(job)})))

    decision = _decision(rule(holder, challenger, with_folds), champion, version)
    return decision.model_copy(update={"drift": _drift(holder.model, challenger.evidence)})


def entrant(services: Services, version: Version) -> Entrant:
    model = model_with_stored_codes(services.store, load_model(services, version))
    rows = trained_rows(services, version)
    spent = spent_labels(services, version) or SpentLabels(rows)  # with no record, any row may have had a label
    metrics = json.loads(version.tags["greedy.metrics"])
    metric = model.target and model.target.metric
    error = metrics.get(f"cv_{metric}", metrics.get(f"test_{metric}"))
    return Entrant(model, rows, spent, kept_evidence(services.store, version), error)


def _decision(ruling: Ruling, champion: Version, version: Version) -> Decision:
    overrule = "" if ruling.promoted else f". To use it anyway, run `greedy promote {version.name}/{version.number}`"
    ruling = replace(ruling, reason=ruling.reason[:MAX_REASON] + overrule)
    return Decision(**asdict(ruling), against=champion.uri)


def _drift(champion: Model, evidence: Evidence) -> list[dict[str, Any]]:
    sample = evidence.samples[0]
    drift = Drift(champion.preprocessor)
    try:
        drift.add(take(sample.raw, np.flatnonzero(sample.typical)))
    except InputError:  # other columns, which the decision itself reports
        return []
    return drift.report()[:MAX_DRIFTED]
