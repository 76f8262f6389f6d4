"""What runs under a source's own Python, behind methods that take plain data."""

from __future__ import annotations

import os


def send_output_to(log: str | None) -> None:
    """A model's own printing would tell an evaluator which policy is running."""
    if log:
        file = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        os.dup2(file, 1)
        os.dup2(file, 2)
