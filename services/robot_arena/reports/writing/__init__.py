"""A policy's report: its records, and a model's checked claims."""
