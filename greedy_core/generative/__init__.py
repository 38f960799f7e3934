"""Stacks of RBMs as distributions: their samples and their likelihood."""

from .likelihood import Likelihood, likelihood_by_depth, log_likelihood
from .sampling import sample, sample_by_class
from .source import can_sample

__all__ = ["Likelihood", "can_sample", "likelihood_by_depth", "log_likelihood", "sample", "sample_by_class"]
