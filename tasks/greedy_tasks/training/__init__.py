"""Training layers and fine-tuning, and planning that work."""
