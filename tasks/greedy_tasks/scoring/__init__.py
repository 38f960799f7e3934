"""Scoring a model that has just been trained, and writing its report."""
