"""A generative model's samples and likelihood, within a fixed budget of arithmetic.

They are computed on the CPU, because a report is written outside the GPU's queue.
"""

from torch import Tensor

from .. import generative
from ..drawing.parts import Section, Table, number, shorten
from ..errors import InputError
from ..generative.sampling import trained_by_cd_1
from ..modalities import modality_of
from ..model import Model
from ..training.device import CPU

STEPS = 300  # for the likelihood, and for the samples of a small model
LARGE, LARGE_STEPS = 20_000, 1000  # with more weights, chains need longer
BUDGET = 1_700_000_000  # weights × steps; a model that would get under half of STEPS is left to the commands
SHOWN_CLASSES = 12
COLUMNS = 20


def generation_sections(model: Model, features: Tensor) -> list[Section]:
    if not model.stack.layers or model.stack.embedding:
        return []
    weights = sum(layer.step_cost for layer in model.stack.layers)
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
    estimates = generative.likelihood_by_depth(model, features, chains=16, steps=steps, device=CPU)
    if estimates:
        sections.append(_likelihood(estimates, len(features), steps))
    return sections


def _samples(model: Model, steps: int, each: int) -> Section:
    """Up to `each` samples of each class, if there are a few classes."""
    classes = model.target.classes if model.target and model.predicts else ()
    modality = modality_of(model.preprocessor.layout)
    notes: list[str] = []
    if 0 < len(classes) <= SHOWN_CLASSES:
        title = "Samples by class"
        caption = "A class that the chains seldom reach has fewer."
        each = min(each, max(2, modality.rows_shown // len(classes)))
        groups = generative.sample_by_class(model, each, steps=steps, device=CPU, notes=notes)
        headings = [shorten(name, 24) for name in classes]
    else:
        title = "Samples"
        caption = "Each is from its own chain."
        groups = list(
            generative.sample(model, modality.rows_shown, steps=steps, device=CPU, notes=notes).chunk(COLUMNS)
        )
        headings = [""] * len(groups)
    shown = modality.show_rows(groups, headings, caption, model.preprocessor)
    return Section(title, _about_samples(model, steps, notes), [shown])


def _about_samples(model: Model, steps: int, notes: list[str]) -> str:
    if not notes and trained_by_cd_1(model):
        notes = ["If they are unlike the data, set `persistent: true` on the top layer."]
    return " ".join([f"From chains of {steps:,} steps. `greedy sample` draws more.", *notes])


def _likelihood(estimates: dict[str, generative.Likelihood], rows: int, steps: int) -> Section:
    lines = [line for name, found in estimates.items() for line in _likelihood_lines(name, found)]
    return Section(
        "Likelihood by depth",
        f"In nats per row, on {rows:,} rows; higher is better. Forward AIS tends to flatter and reverse AIS to "
        f"understate. At only {steps} temperatures they may be far apart; "
        "`greedy evaluate --likelihood` narrows the gap.",
        parts=[Table(["model", "forward", "reverse", "estimates"], lines, "± is one standard error.")],
    )


def _likelihood_lines(name: str, found: generative.Likelihood) -> list[list[str]]:
    """Give a model's line of the table, and for a DBN a second one with its likelihood itself."""

    def line(forward: float, reverse: float, meaning: str) -> list[str]:
        return [
            name,
            f"{number(forward)} ± {found['forward_error']:.2g}",
            f"{number(reverse)} ± {found['reverse_error']:.2g}",
            meaning,
        ]

    lines = [line(found["forward"], found["reverse"], "a lower bound" if found["bound"] else "the likelihood")]
    if found["estimate_forward"] is not None and found["estimate_reverse"] is not None:
        meaning = f"the likelihood, from below ({found['effective_draws']:.1f} effective draws a row)"
        lines.append(line(found["estimate_forward"], found["estimate_reverse"], meaning))
    return lines
