"""The HTTP API, and the worker that decides which sessions count."""
