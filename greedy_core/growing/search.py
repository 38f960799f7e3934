"""The order in which candidates are tried, and the time that each stage gets."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from ..features.layout import Layout
from ..modalities import modality_of
from ..modalities.recipe import HEAD, Settings, Survey
from . import choosing
from .trials import OUT_OF_TIME, Candidate, Trial

MOST_DEPTH = 4
FOR_LAYERS = 0.5  # of the time that is left when their turn comes
QUICK = 0.1  # of the time; a stack whose probe takes longer has its fine-tuner tried last, if at all

# Tries the candidates, perhaps side by side, and stops any that is still at work at that moment.
TryAll = Callable[[Sequence[Candidate], float], list[Trial]]


@dataclass(frozen=True)
class Growth:
    """What a search found. Errors are None if time ran out before the given spec had one."""

    given: Candidate
    grown: Candidate
    trials: list[Trial]
    probe: Settings  # the fine-tuner that judged the layers
    error: float | None = None  # of the grown spec, corrected for the choosing
    given_error: float | None = None
    winner: Trial | None = None
    by_probe_alone: bool = False  # whether time ran out before the given fine-tuner had a score


@dataclass
class Search:
    given: Candidate
    survey: Survey
    try_all: TryAll
    deadline: float
    trials: dict[str, Trial] = field(default_factory=dict)

    def run(self) -> Growth:
        """Layers are judged by the probe, depth by depth. Then fine-tuners and disturbances are tried on the best."""
        allowed = self.deadline - time.time()
        (first,) = self._tried([self._probed(self.given.layers)], self.deadline)
        if first.seconds < QUICK * allowed:
            self._tried([self.given, self._usual], time.time() + FOR_LAYERS * (self.deadline - time.time()))
        stacks = [*self._grow_layers(time.time() + FOR_LAYERS * (self.deadline - time.time())), self._usual.layers]

        modality = modality_of(self.survey.layout)
        tuners = [*modality.tuners_to_try(self.survey), self._usual.finetune]
        disturbances = self._usual.disturbances if self.given.disturbances is None else self.given.disturbances
        tuned = [Candidate(layers, tuner, disturbances) for tuner in tuners for layers in stacks]
        self._tried([self.given, self._usual, *tuned], self.deadline)
        best = _best(self.trials.values())
        if best and best.candidate.finetune != self._probe and not self.given.encoder:
            changes = map(self._allowed, modality.disturbances_to_try(self.survey.layout))
            self._tried([replace(best.candidate, disturbances=change) for change in changes], self.deadline)
        return self._outcome()

    def _grow_layers(self, deadline: float) -> list[tuple[Settings, ...]]:
        """The best stack. If even the best first layer didn't clearly help, a fine-tuner still gets to try it."""
        layers = self.given.encoder
        best, _ = self._tried([self._probed(layers), self._probed(self._usual.layers)], deadline)
        while len(layers) < MOST_DEPTH:
            proposed = modality_of(self.survey.layout).layers_to_try(self.survey, layers)
            trials = self._tried([self._probed((*layers, layer)) for layer in proposed], deadline)
            deeper = _best(trials)
            if deeper is None:
                break
            if best.scored and not choosing.helps(deeper, best):
                return [layers] if layers else [layers, deeper.candidate.layers]
            best = deeper
            layers = deeper.candidate.layers
        return [layers]

    def _outcome(self) -> Growth:
        growth = Growth(self.given, self.given, list(self.trials.values()), self._probe)
        rivals = [trial for trial in growth.trials if trial.scored]
        holder = self.trials.get(self.given.key)
        if not (holder and holder.scored):
            if holder and holder.fault != OUT_OF_TIME and (best := _best(rivals)):
                holder = best  # the given spec can't be trained, so anything is better
            else:
                growth = replace(growth, by_probe_alone=True)
                holder = self.trials[self._probed(self.given.layers).key]
                rivals = [trial for trial in rivals if trial.candidate.finetune == self._probe]
        if holder.scored is None:
            return growth
        jury = [holder, *(trial for trial in rivals if trial is not holder)]
        winner = choosing.winner(jury)
        grown = replace(self.given, layers=winner.candidate.layers) if growth.by_probe_alone else winner.candidate
        is_given = growth.by_probe_alone or holder.candidate == self.given
        given_error = holder.error if is_given else None
        return replace(growth, grown=grown, winner=winner, error=choosing.honest_error(jury), given_error=given_error)

    def _tried(self, candidates: Sequence[Candidate], deadline: float) -> list[Trial]:
        """Each one's trial. One that ran out of time before is tried again, and resumes."""
        new = {candidate.key: candidate for candidate in candidates if not self._is_settled(candidate)}
        trials = self.try_all(list(new.values()), deadline) if new else []
        self.trials |= dict(zip(new, trials, strict=True))
        return [self.trials[candidate.key] for candidate in candidates]

    def _is_settled(self, candidate: Candidate) -> bool:
        return candidate.key in self.trials and self.trials[candidate.key].fault != OUT_OF_TIME

    def _probed(self, layers: Sequence[Settings]) -> Candidate:
        return Candidate(tuple(layers), self._probe, self.given.disturbances)

    def _allowed(self, disturbances: Settings) -> Settings:
        """Only the user knows whether a mirror image keeps its label, so a `flip: false` stays."""
        is_ruled_out = (self.given.disturbances or {}).get("flip") is False
        return disturbances | {"flip": False} if is_ruled_out else disturbances

    @cached_property
    def _probe(self) -> Settings:
        return probe_for(self.survey.layout, self.given)

    @cached_property
    def _usual(self) -> Candidate:
        """What `init` would write."""
        if self.given.encoder:
            return Candidate(self.given.encoder, HEAD.value, None)
        recipe = modality_of(self.survey.layout).recipe(self.survey)
        disturbances = self._allowed(recipe.data["disturbances"].value) if "disturbances" in recipe.data else None
        return Candidate(tuple(recipe.layers.value), recipe.finetune.value, disturbances)


def probe_for(layout: Layout, given: Candidate) -> Settings:
    """The linear head at its quickest: on the labelled rows alone, as they are."""
    return {"kind": "linear", "guesses": 0} | ({"disturbances": {}} if layout.grid and not given.encoder else {})


def _best(trials: Iterable[Trial]) -> Trial | None:
    """Of those that have a score, the one with the least smooth loss."""
    scored = [trial for trial in trials if trial.scored]
    return min(scored, key=lambda trial: trial.smooth_losses.sum(), default=None)
