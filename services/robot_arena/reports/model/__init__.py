"""Asking a model: the question, the endpoint and the budget."""
