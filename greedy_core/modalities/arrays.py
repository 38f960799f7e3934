"""Arrays of intensities, such as counts or flags, and grids that are no pictures."""

from ..disturbances.named import Disturbances
from ..features.layout import Layout
from .base import Modality
from .recipe import RESTORES_MASKED, Proposal, Recipe, Survey, dense_units, network_tuner
from .tables import Tables


class Arrays(Modality):
    def fits(self, layout: Layout) -> bool:
        return not layout.sources and bool(layout.grid or layout.bernoulli)

    def usual_disturbances(self, layout: Layout) -> Disturbances:
        return Disturbances(shift=0.08, zoom=0.25, brightness=0.2) if layout.grid else Disturbances(swap=0.3)

    def recipe(self, survey: Survey) -> Recipe:
        if survey.layout.gaussian and not survey.layout.image:  # measurements, such as a short window's readings
            return Tables().recipe(survey)
        layer = {"kind": "autoencoder", "units": dense_units(survey)}
        return Recipe(Proposal([layer, layer], RESTORES_MASKED), network_tuner(survey))
