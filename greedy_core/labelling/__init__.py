"""Rows that are put before a person to label: on a page, or as Label Studio's tasks."""
