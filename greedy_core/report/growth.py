"""The report of `grow`: the tree that it tried, with the error at each depth."""

import json

from ..drawing import charts
from ..drawing.parts import Picture, Section, Table
from ..evaluation.comparison.verdict import METHODS
from ..evaluation.cross_validation import CONSTANT
from ..growing.search import Growth
from ..growing.trials import OUT_OF_TIME, Candidate, Trial
from ..task.base import Task
from .page import Page

KINDS = ("a stack under the probe", "with a fine-tuner", "the given spec", "chosen")


def in_words(candidate: Candidate, probe: dict) -> str:
    """As in "kmeans 2048 → autoencoder 256, under backprop"."""

    def section(settings: dict) -> str:
        keys = [f"{key} {json.dumps(value)}" for key, value in settings.items() if key not in ("kind", "units")]
        name = " ".join(str(settings[key]) for key in ("kind", "units") if key in settings)
        return f"{name} ({', '.join(keys)})".replace('"', "") if keys else name

    stack = " → ".join(map(section, candidate.layers)) or "no layers"
    if candidate.finetune == probe:
        return stack
    whole = f"{stack}, under {section(candidate.finetune)}"
    if candidate.disturbances is None:
        return whole
    names = [name for name, strength in candidate.disturbances.items() if strength]
    return f"{whole}, disturbed by {', '.join(names) or 'nothing'}"


def summary(growth: Growth, task: Task) -> list[str]:
    if growth.error is None:
        return ["The spec is unchanged.", "Time ran out before it had a score. Give more minutes, and it will resume."]
    tried = sum(trial.scored is not None for trial in growth.trials)
    score = f"its {task.metric_title} is about {task.written(growth.error)}"
    if growth.grown == growth.given:
        lines = ["The spec is unchanged.", f"Of {tried} trials, none was clearly better, and {score}."]
    else:
        before = "couldn't be trained" if growth.given_error is None else f"has {task.written(growth.given_error)}"
        lines = [
            "A better spec was found.",
            f"Allowing for the choice among {tried} trials, {score}. The given one {before}.",
        ]
    if growth.winner and growth.winner.class_shares is not None:
        lines.append("The classes have even labels but uneven rows, so each counts by its guessed share of the rows.")
    if growth.by_probe_alone:
        lines.append(
            "Time ran out before the fine-tuner had a score, so it stays, and these are a linear probe's figures."
        )
    if late := sum(trial.fault == OUT_OF_TIME for trial in growth.trials):
        lines.append(f"Time ran out for {late} more. Grow it again, and it will go on with those.")
    return lines


def growth_report(name: str, growth: Growth, task: Task, notes: list[str]) -> str:
    lines = [
        [
            f"{number}{' ✓' * (trial is growth.winner)}",
            task.written(trial.error) if trial.scored else "",
            f"{trial.smooth_losses.mean():.4g}" if trial.scored else "",
            in_words(trial.candidate, growth.probe) + (f": {trial.fault}" if trial.fault else ""),
        ]
        for number, trial in enumerate(growth.trials, start=1)
    ]
    table = Table(["trial", task.metric_title, "smooth loss", "spec"], lines, prose=True)
    text = "All are scored on the same folds. The choice goes by the smooth loss. The best of many flatters itself."
    sections = [Section("The tree", parts=[_tree(growth, task)])] if growth.winner else []
    sections.append(Section("The trials", text, [table]))
    subtitle = "Layers were chosen one at a time, by a linear probe on the labels."
    return Page(name, subtitle, sections, notes=notes, verdict="grown", summary=summary(growth, task)).html()


def _tree(growth: Growth, task: Task) -> Picture:
    numbered = [(number, trial) for number, trial in enumerate(growth.trials, start=1) if trial.scored]
    probed = [trial for _, trial in numbered if trial.candidate.finetune == growth.probe]
    deepest = max((len(trial.candidate.layers) for trial in probed), default=0)

    def place(trial: Trial) -> tuple[int, float]:
        return len(trial.candidate.layers) if trial in probed else deepest + 1, trial.error

    def parent(trial: Trial) -> Trial | None:
        """The deepest stack below it that was tried."""
        layers = trial.candidate.layers[:-1] if trial in probed else trial.candidate.layers
        below = [other for other in probed if other.candidate.layers == layers[: len(other.candidate.layers)]]
        return max(
            (other for other in below if other is not trial), key=lambda other: other.candidate.size, default=None
        )

    def kind(trial: Trial) -> int:
        return 3 if trial is growth.winner else 2 if trial.candidate == growth.given else int(trial not in probed)

    nodes = [(str(number), place(trial), kind(trial)) for number, trial in numbered]
    edges = [(place(lower), place(trial)) for _, trial in numbered if (lower := parent(trial))]
    baselines = {
        METHODS.get(name, name): error
        for trial in probed
        for name, error in trial.baselines.items()
        if name != CONSTANT
    }
    columns = [*(f"depth {depth}" for depth in range(deepest + 1)), "fine-tuned"]
    chart = charts.tree(nodes, edges, baselines, columns, task.metric_title, percent=task.is_share)
    caption = "Each dot is a trial, numbered as below. Dashed lines are plain methods on the same folds."
    return Picture(chart, caption, charts.legend(KINDS))
