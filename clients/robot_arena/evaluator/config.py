"""A station's configuration. The official client's file is one as it stands."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal
from urllib.parse import urlsplit

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from robot_arena.evaluator.errors import EvaluationError
from robot_arena.wire import droid
from robot_arena.wire.problems import plain
from robot_arena.wire.yaml_files import known_keys, read_mapping

DEFAULT_STEPS = 400
MAX_STEPS = 20_000

_OFFICIAL_NAMES = {"logging_server_ip": "arena", "evaluator_code": "code"}
# The arena knows these from the access code.
_UNUSED = ("evaluator_email", "evaluator_name", "institution")


class Config(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True, str_strip_whitespace=True)

    arena: str = ""
    code: str = Field(default="", pattern="^[!-~]*$", repr=False)
    robot: str = "droid"
    robot_options: dict[str, Any] = {}
    python: str | None = None
    # A name or a file. None: the one that the robot describes, or else DROID.
    platform: str | None = None
    cameras: dict[str, str] = {}
    third_person_camera: Literal["left", "right"] | None = None
    max_steps: int | None = Field(default=None, ge=1, le=MAX_STEPS)
    folder: Path
    keep_sent: bool = True
    # In which rounds of an experiment a simulator keeps videos.
    videos: Literal["all", "some", "none"] = "all"
    video_size: Literal["small", "full"] = "small"
    # The folder of the file, which paths and a robot's module start from. It is not a key.
    beside: Path = Field(default=Path(), exclude=True)

    @model_validator(mode="before")
    @classmethod
    def _lerobot_section(cls, given: Any) -> object:
        """`robot` may be the section of that name from a LeRobot configuration."""
        section, options = given.get("robot"), given.get("robot_options", {})
        if isinstance(section, dict) and isinstance(options, dict):
            return given | {"robot": "lerobot", "robot_options": section | options}
        return given

    @field_validator("robot")
    @classmethod
    def _shipped_in_any_case(cls, robot: str) -> str:
        return robot if ":" in robot else robot.lower()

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

    @field_validator("videos", "video_size", mode="before")
    @classmethod
    def _word_in_any_case(cls, word: object) -> object:
        """YAML reads `no` and `off` as False."""
        return ("all" if word else "none") if isinstance(word, bool) else str(word).lower()

    @field_validator("third_person_camera", mode="before")
    @classmethod
    def _as_camera(cls, name: object) -> object:
        return _droid_camera(name) if isinstance(name, str) else name

    @field_validator("cameras", mode="before")
    @classmethod
    def _by_name(cls, cameras: object, info: ValidationInfo) -> object:
        if isinstance(cameras, dict):
            cameras = [{"name": name, "id": serial} for name, serial in cameras.items()]
        if not isinstance(cameras, list):
            raise ValueError("must be a list of cameras, each with its name and id")
        official = (info.data.get("platform") or droid.NAME).upper() == droid.NAME
        official &= info.data.get("robot") not in ("lerobot", "gymnasium", "libero")
        found: dict[str, object] = {}
        for camera in cameras:
            given = camera if isinstance(camera, dict) else {"name": camera}
            entry = known_keys(given, ["name", "id"])
            if not isinstance(entry.get("name"), str):
                raise ValueError("each needs a name")
            name = entry["name"].strip()
            if official and _droid_camera(name) in droid.CAMERAS:
                name = _droid_camera(name)
            elif official and info.data.get("robot") in ("droid", "simulated"):
                raise ValueError(f"{name!r} is not left, right or wrist")
            if name in found:
                raise ValueError(f"{name} is listed twice")
            found[name] = entry.get("id", "")
        return found


def read_config(path: Path, *, needs_arena: bool = True) -> Config:
    try:
        keys = read_mapping(path)
    except ValueError as error:
        raise EvaluationError(f"{path}: {error}") from None
    config = parse_config(keys, path)
    if needs_arena and not config.arena:
        raise EvaluationError(
            f"{path}: arena: give the arena's address, under this key or logging_server_ip"
        )
    return config


def parse_config(keys: Mapping[Any, Any], path: Path) -> Config:
    """The station that `keys` describe in the file at `path`. Its `arena` may be empty."""
    usual_arena = os.environ.get("ARENA_URL", "").rstrip("/")
    try:
        known = [name for name, field in Config.model_fields.items() if not field.exclude]
        given = known_keys(keys, [*known, *_OFFICIAL_NAMES, *_UNUSED])
        for official, name in _OFFICIAL_NAMES.items():
            if official in given and given.setdefault(name, given[official]) != given[official]:
                raise ValueError(f"{official} and {name} are one setting; keep one of them")
        defaults = {"folder": f"{path.stem}-sessions", "beside": path.parent}
        given = ({"arena": usual_arena} if usual_arena else {}) | given
        config = Config.model_validate(defaults | given)
    except ValidationError as error:
        problem = error.errors()[0]
        key = str(problem["loc"][0])
        key = next((old for old in given if _OFFICIAL_NAMES.get(old) == key), key)
        raise EvaluationError(f"{path}: {key}: {plain(problem['msg'])}") from None
    except ValueError as error:
        raise EvaluationError(f"{path}: {error}") from None
    # A token goes only to the arena that it was set for.
    if not config.code and config.arena and config.arena == usual_arena:
        config.code = os.environ.get("ARENA_TOKEN", "").strip()
    config.folder = path.parent / config.folder
    return config


def _droid_camera(name: str) -> str:
    return name.strip().lower().removesuffix("_image")
