"""A station's configuration. The official client's file is one as it stands."""

import difflib
import os
from pathlib import Path
from typing import Any, Literal, get_args
from urllib.parse import urlsplit

import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from robot_arena.evaluator.errors import EvaluationError
from robot_arena.wire.api.policies import DEFAULT_PLATFORM, Platform
from robot_arena.wire.api.sessions import Camera

MAX_BYTES = 2**16
MAX_STEPS = 20_000

CameraName = Literal["left", "right", "wrist"]

_OFFICIAL_NAMES = {"logging_server_ip": "arena", "evaluator_code": "code"}
# The arena knows both from the access code.
_UNUSED = ("evaluator_email", "institution")


class Config(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True, str_strip_whitespace=True)

    arena: str
    code: str = Field(default="", pattern="^[!-~]*$", repr=False)
    robot: str = "droid"
    robot_options: dict[str, Any] = {}
    platform: Platform = DEFAULT_PLATFORM
    cameras: dict[CameraName, str] = {}
    third_person_camera: Camera | None = None
    max_steps: int = Field(default=400, ge=1, le=MAX_STEPS)
    folder: Path
    keep_sent: bool = True

    @field_validator("arena")
    @classmethod
    def _as_url(cls, address: str) -> str:
        url = urlsplit(address if "://" in address else f"http://{address}")
        plain = address.isprintable() and not set(address) & set(" @?#")
        if not (plain and url.scheme in ("http", "https") and url.hostname and url.port != 0):
            raise ValueError("must look like https://arena.example.org or HOST:PORT")
        return url.geturl().rstrip("/")

    @field_validator("folder")
    @classmethod
    def _expanded(cls, folder: Path) -> Path:
        try:
            return folder.expanduser()
        except RuntimeError:
            raise ValueError(f"{folder.parts[0]} is nobody's home folder") from None

    @field_validator("max_steps", mode="before")
    @classmethod
    def _not_yes(cls, steps: object) -> object:
        return str(steps)

    @field_validator("third_person_camera", mode="before")
    @classmethod
    def _as_camera(cls, name: object) -> object:
        return _camera_name(name) if isinstance(name, str) else name

    @field_validator("cameras", mode="before")
    @classmethod
    def _by_name(cls, cameras: object) -> object:
        if isinstance(cameras, dict):
            cameras = [{"name": name, "id": serial} for name, serial in cameras.items()]
        if not isinstance(cameras, list):
            raise ValueError("must be a list of cameras, each with its name and id")
        found: dict[str, object] = {}
        for camera in cameras:
            entry = _by_key(camera) if isinstance(camera, dict) else {"name": camera}
            if not isinstance(entry.get("name"), str):
                raise ValueError("each needs a name: left, right or wrist")
            if (name := _camera_name(entry["name"])) in found:
                raise ValueError(f"{name} is listed twice")
            if name not in get_args(CameraName):
                raise ValueError(f"{name!r} is not left, right or wrist")
            found[name] = entry.get("id", "")
        return found


def read_config(path: Path) -> tuple[Config, list[str]]:
    """The configuration, and a warning for each key that it does not use."""
    usual_arena = os.environ.get("ARENA_URL", "").rstrip("/")
    try:
        given = _by_key(read_mapping(path))
        for official, name in _OFFICIAL_NAMES.items():
            if official in given and given.setdefault(name, given[official]) != given[official]:
                raise ValueError(f"{official} and {name} are one setting; keep one of them")
        defaults = _by_key({"folder": f"{path.stem}-sessions", "arena": usual_arena})
        config = Config.model_validate(defaults | given)
    except ValidationError as error:
        problem = error.errors()[0]
        key = str(problem["loc"][0])
        key = next((old for old in given if _OFFICIAL_NAMES.get(old) == key), key)
        why = problem["msg"].removeprefix("Value error, ")
        if problem["type"] == "missing":
            why = "give the arena's address, under this key or logging_server_ip"
        raise EvaluationError(f"{path}: {key}: {why}") from None
    except ValueError as error:
        raise EvaluationError(f"{path}: {error}") from None
    # A token goes only to the arena that it was set for.
    if not config.code and config.arena == usual_arena:
        config.code = os.environ.get("ARENA_TOKEN", "").strip()
    config.folder = path.parent / config.folder
    known = [*Config.model_fields, *_OFFICIAL_NAMES]
    warnings = []
    for key in sorted(given.keys() - {*known, *_UNUSED}):
        # A misspelt step limit or robot must not silently become the default.
        if alike := difflib.get_close_matches(key, known, 1, 0.8):
            raise EvaluationError(f"{path}: {key} is not a setting; did you mean {alike[0]}?")
        warnings.append(f"{path}: {key} is not a setting, and is ignored.")
    return config, warnings


class _Loader(yaml.SafeLoader):
    def construct_whole_number(self, node: yaml.ScalarNode) -> int | str:
        """A serial number such as 01234567 is not octal."""
        number = self.construct_yaml_int(node)
        return number if str(number) == node.value else str(node.value)

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise ValueError(f"line {key.start_mark.line + 1}: {key.value} is given twice")
                seen.add(key.value)
        return super().construct_mapping(node, deep)


_Loader.add_constructor("tag:yaml.org,2002:int", _Loader.construct_whole_number)


def read_mapping(path: Path) -> dict[Any, Any]:
    """A YAML or JSON file that someone typed. A ValueError says what is wrong with it."""
    with path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise ValueError(f"a configuration may hold {MAX_BYTES} bytes")
    # Pasted text brings no-break spaces, and JSON tabs. PyYAML takes neither for a space.
    spaced = content.replace("\N{NO-BREAK SPACE}".encode(), b" ").replace(b"\t", b" ")
    try:
        document = yaml.load(spaced, _Loader)
    except yaml.MarkedYAMLError as error:
        # Its own text would quote the line, which may hold the access code.
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        advice = "; indent with spaces, not tabs" if b"\t" in content else ""
        raise ValueError(f"{line}not valid YAML: {error.problem}{advice}") from None
    except yaml.YAMLError:
        raise ValueError("not YAML text; save it as UTF-8") from None
    except RecursionError:
        raise ValueError("nested too deeply") from None
    if not isinstance(document, dict):
        raise ValueError("it must hold lines of `key: value`")
    return document


def _by_key(mapping: dict[Any, Any]) -> dict[str, Any]:
    """A key left empty is a key left out."""
    return {
        str(key).strip().lower().replace("-", "_").replace(" ", "_"): value
        for key, value in mapping.items()
        if value not in (None, "")
    }


def _camera_name(name: str) -> str:
    return name.strip().lower().removesuffix("_image")
