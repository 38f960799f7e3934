"""Registering a model, opening a version, and deciding on the champion."""
