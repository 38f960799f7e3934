"""Models that are fitted to frozen features: the linear head, its self-training, and kernel ridge regression."""
