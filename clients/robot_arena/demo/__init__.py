"""Simulated policies, robots and evaluators."""
