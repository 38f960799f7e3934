"""Prefect tasks, and what they share: load inputs, call the core, store outputs."""
