"""Reading the YAML files that an operator can replace: categories and behaviours."""

import hashlib
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from pydantic import ValidationError

from robot_arena.errors import UserError
from robot_arena.wire.api.base import Request
from robot_arena.wire.problems import first_problem
from robot_arena.wire.yaml_files import read_mapping


class DataFileError(UserError):
    pass


class DataFile(Request):
    @cached_property
    def scheme(self) -> str:
        """A digest of the content, stored with each label that was chosen from it."""
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()[:16]


F = TypeVar("F", bound=DataFile)


def read_data_file(path: Path, kind: type[F]) -> F:
    try:
        return kind.model_validate(read_mapping(path))
    except OSError as error:
        raise DataFileError(f"cannot read {path}: {error.strerror}") from None
    except ValidationError as error:
        raise DataFileError(f"{path}: {first_problem(error)}") from None
    except ValueError as error:
        raise DataFileError(f"{path}: {error}") from None
