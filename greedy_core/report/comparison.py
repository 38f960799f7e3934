"""The report of `greedy compare`."""

import numpy as np
from matplotlib.ticker import PercentFormatter

from ..drawing import charts
from ..drawing.parts import Picture, Section, Table
from ..evaluation.comparison.verdict import METHODS, NETWORKS, Comparison
from ..task.intervals import estimate
from .page import Page


def comparison_report(name: str, comparison: Comparison) -> str:
    """Write the comparison as one self-contained HTML page, with the verdict on top."""
    repeats, rows = comparison.guess.shape
    scoring = (
        f"{repeats}-fold cross-validation over {rows:,} labelled rows"
        if comparison.cross_validated
        else f"{repeats} repeats, scored on {rows:,} test rows"
    )
    curves = [_curves(comparison)] if comparison.by_depth else []
    return Page(
        title=f"{name}: does pretraining help?",
        subtitle=f"{scoring}; every method is fitted to the same {comparison.labels:,} labels",
        verdict=comparison.verdict,
        summary=comparison.summary(),
        notes=comparison.notes,
        sections=[_methods(comparison), *curves, _mechanism(comparison)],
    ).html()


def _title(method: str) -> str:
    name = METHODS[method].removeprefix("the ").removeprefix("a ")
    return name[0].upper() + name[1:]


def _methods(comparison: Comparison) -> Section:
    ranked = sorted(comparison.losses, key=lambda method: comparison.error(method).mean)
    axes = charts.new_axes(comparison.task.metric_title, "", (8, 2.7))
    rows = []
    for place, method in enumerate(ranked):
        mean, low, high = comparison.error(method)
        colour = charts.COLOURS[NETWORKS.index(method) if method in NETWORKS else 7]
        axes.plot([low, high], [place, place], color=colour, linewidth=2)
        axes.plot(mean, place, "o", color=colour)
        change, least, most = map(comparison.task.written_change, comparison.difference(method, "pretrained"))
        paired = f"{change} ({least} to {most})"
        interval = f"{comparison.task.written(low)} to {comparison.task.written(high)}"
        rows.append([_title(method), comparison.task.written(mean), interval, "" if method == "pretrained" else paired])
        rows[-1] += [f"{share:.2%}" for share in comparison.more_figures(method).values()]
    axes.set_yticks(range(len(ranked)), list(map(_title, ranked)))
    axes.set_ylim(len(ranked) - 0.5, -0.5)
    header = ["method", comparison.task.metric_title, "95% interval", "change from the pretrained network"]
    if comparison.task.is_share:
        axes.xaxis.set_major_formatter(PercentFormatter(1))
    header += [name.replace("_", " ") for name in comparison.more_figures("pretrained")]
    return Section(
        "Every method",
        "The intervals count the noise of the repeats (seeds and label draws) and of the scored rows. "
        "The pretrained layers are the same in every repeat.",
        [
            Picture(charts.png(axes), "Lower is better."),
            Table(header, rows, "Changes are paired on the same rows, so one can be clear where the bars overlap."),
        ],
    )


def _curves(comparison: Comparison) -> Section:
    def picture(curves: dict[str, dict[int, float]], names: list[str], x: str, caption: str) -> Picture:
        points = {method: (list(curve), list(curve.values())) for method, curve in curves.items()}
        percent = comparison.task.is_share
        chart = charts.lines(points, x, comparison.task.metric_title, percent=percent, log=x == "labels")
        return Picture(chart, caption, charts.legend(names))

    return Section(
        "Where the difference comes from",
        "These curves use fewer repeats than the table, so read their shape and not their last digit.",
        [
            picture(
                comparison.by_labels,
                list(map(_title, comparison.by_labels)),
                "labels",
                "Error against the number of labels. Pretraining tends to matter most on the left.",
            ),
            picture(
                comparison.by_depth,
                ["Pretrained layers", "Untrained layers"],
                "depth (0 is the input)",
                "A linear probe's error against depth. Where it rises, a layer loses what the labels need.",
            ),
        ],
    )


def _mechanism(comparison: Comparison) -> Section:
    metric = comparison.task.metric_title
    axes = charts.new_axes(f"training {metric}", f"test {metric}", (8, 3.2))
    for method, colour, marker in zip(NETWORKS, charts.COLOURS, "oD", strict=False):
        training = comparison.training_errors[method]
        test = comparison.errors_by_repeat(method)
        axes.plot(training, test, marker, color=colour, alpha=0.75, clip_on=False)
    axes.set_xlim(left=0)
    if comparison.task.is_share:
        axes.set_xlim(right=max(axes.get_xlim()[1], 0.01))
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.yaxis.set_major_formatter(PercentFormatter(1))

    pretrained = comparison.training_errors["pretrained"]
    scratch = comparison.training_errors["scratch"]
    text = (
        f"Training {metric} is {comparison.task.written(pretrained.mean())} with pretraining "
        f"and {comparison.task.written(scratch.mean())} without. "
    )
    if comparison.verdict == "helps":
        # The training rows are the very thing measured, so only the repeats are noise.
        fits_better = estimate(np.tile(pretrained - scratch, (2, 1))).high < 0
        text += (
            "Pretraining lowered it too, so it acted at least partly as an optimisation aid."
            if fits_better
            else "Test error fell while training error didn't clearly fall, so pretraining acted as a regulariser."
        )
    caption = "One point per repeat. Straight down is a regulariser; down and to the left, an optimisation aid."
    picture = Picture(charts.png(axes), caption, charts.legend(list(map(_title, NETWORKS))))
    return Section("Training against test error", text, [picture])
