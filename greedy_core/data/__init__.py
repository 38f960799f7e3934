"""Readers, preprocessing, splits and batches."""
