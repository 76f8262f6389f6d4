"""Failures of a robot's or a checkpoint's own code, as plain messages."""

from __future__ import annotations

import contextlib
import traceback
from collections.abc import Iterator
from pathlib import Path


class DriverError(ValueError):
    """A robot's driver or a checkpoint cannot go on. The text says what to fix."""


@contextlib.contextmanager
def explained(failure: str) -> Iterator[None]:
    """Turns any error into a DriverError that starts with `failure` and names the line."""
    try:
        yield
    except DriverError:
        raise
    except (Exception, SystemExit) as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        raise DriverError(
            f"{failure}: {type(error).__name__}: {str(error).strip()} "
            f"({Path(place.filename).name}, line {place.lineno})"
        ) from error
