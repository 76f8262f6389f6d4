"""Ranking and auditing: arrays in, results out."""
