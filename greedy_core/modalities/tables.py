"""Tables, and arrays of measurements: each column says something of its own."""

from ..disturbances.named import Disturbances
from ..features.layout import Layout
from .base import Modality
from .recipe import Proposal, Recipe, Settings, Survey, dense_units, network_tuner


class Tables(Modality):
    is_tabular = True

    def fits(self, layout: Layout) -> bool:
        return True

    def usual_disturbances(self, layout: Layout) -> Disturbances:
        return Disturbances(swap=0.3)

    def recipe(self, survey: Survey) -> Recipe:
        layer = {"kind": "autoencoder", "units": dense_units(survey)}
        reason = "the first learns to restore values that were swapped with other rows', and the second masked ones"
        return Recipe(Proposal([layer | {"noise": "swap"}, layer], reason), network_tuner(survey))

    def tuners_to_try(self, survey: Survey) -> list[Settings]:
        """The last suits classes that small differences tell apart."""
        quiet = [network_tuner(survey).value | {"noise_level": 0.05, "dropout": 0.1}]
        return super().tuners_to_try(survey) + (quiet if survey.mostly_unlabelled else [])

    def recipe_for_alarms(self, survey: Survey) -> Recipe:
        layers = [{"kind": "autoencoder", "units": dense_units(survey), "noise": "swap"}]
        return Recipe(Proposal(layers, "learns which values go together"), network_tuner(survey))
