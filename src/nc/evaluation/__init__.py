"""Measuring translations against references: tuning, tables and reports."""
