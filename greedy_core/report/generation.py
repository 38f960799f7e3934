"""A generative model's samples and likelihood, within a fixed budget of arithmetic."""

import torch
from torch import Tensor

from .. import generative
from ..errors import InputError
from ..generative.source import Generative
from ..model import Model
from .page import Section, Table, number, shorten
from .rows import row_picture, row_table

STEPS = 300  # for the likelihood, and for the samples of a small model
LARGE, LARGE_STEPS = 20_000, 1000  # with more weights, chains need longer
BUDGET = 1_700_000_000  # weights × steps; a model that would get under half of STEPS is left to the commands
SHOWN_CLASSES = 12


def generation_sections(model: Model, features: Tensor) -> list[Section]:
    weights = sum(layer.weight.numel() for layer in model.stack.layers)
    steps = min(LARGE_STEPS if weights > LARGE else STEPS, BUDGET // weights)
    if steps < STEPS // 2:
        text = "This model is too large to sample for a report. Use `greedy sample` and `greedy evaluate --likelihood`."
        return [Section("Samples", text)] if generative.can_sample(model) else []
    sections = []
    if generative.can_sample(model):
        try:
            sections.append(_samples(model, steps, 4 if weights > LARGE else 10))
        except InputError as error:  # such as weights under which the chains run away
            sections.append(Section("Samples", str(error)))
    steps = min(steps, STEPS)
    if estimates := generative.likelihood_by_depth(model, features, chains=16, steps=steps):
        sections.append(_likelihood(estimates, len(features), steps))
    return sections


def _samples(model: Model, steps: int, each: int) -> Section:
    preprocessor, image = model.preprocessor, model.preprocessor.layout.image
    text = f"From chains of {steps:,} steps. `greedy sample` draws more."
    top = model.stack.layers[-1].settings
    if not (isinstance(model.tuned, Generative) or top.persistent or top.gibbs_steps > 1):
        text += " If they are unlike the data, set `persistent: true` on the top layer."
    classes = model.target.classes if model.target and model.predicts else ()
    if not 0 < len(classes) <= SHOWN_CLASSES:
        samples = generative.sample(model, 100 if image else 10, steps=steps)
        if image:
            return Section(
                "Samples", text, [row_picture(preprocessor, samples, "Each is from its own chain.", 20, 1000)]
            )
        return Section(
            "Samples", text, tables=[row_table(preprocessor, samples, [""] * len(samples), "Invented rows.")]
        )

    each, names = each if image else max(2, 10 // len(classes)), [shorten(name, 24) for name in classes]
    groups = generative.sample_by_class(model, each, steps=steps)
    if image:
        blank = torch.zeros(each, preprocessor.layout.width)
        samples = torch.cat([torch.cat([group, blank])[:each] for group in groups])
        samples = samples.unflatten(0, (-1, each)).transpose(0, 1).flatten(0, 1)
        caption = f"A column for each class: {', '.join(names)}. A class that the chains seldom reach has gaps."
        return Section(
            "Samples by class", text, [row_picture(preprocessor, samples, caption, len(groups), 60 * len(groups))]
        )
    headings = [name for name, group in zip(names, groups, strict=True) for _ in group]
    table = row_table(preprocessor, torch.cat(groups), headings, "Invented rows, each after its class.")
    return Section("Samples by class", text, tables=[table])


def _likelihood(estimates: dict[str, generative.Likelihood], rows: int, steps: int) -> Section:
    lines = [
        [
            name,
            f"{number(found['forward'])} ± {found['forward_error']:.2g}",
            f"{number(found['reverse'])} ± {found['reverse_error']:.2g}",
            "a lower bound" if found["bound"] else "the likelihood",
        ]
        for name, found in estimates.items()
    ]
    return Section(
        "Likelihood by depth",
        f"In nats per row, on {rows:,} rows; higher is better. Forward AIS tends to flatter and reverse AIS to "
        f"understate. At only {steps} temperatures they may be far apart; "
        "`greedy evaluate --likelihood` narrows the gap.",
        tables=[Table(["model", "forward", "reverse", "estimates"], lines, "± is one standard error.")],
    )
