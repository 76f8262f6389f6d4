"""The handshake: what a policy server says of itself when a connection opens."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from robot_arena.wire import droid
from robot_arena.wire.codec import WireError, described
from robot_arena.wire.platforms import MAX_CAMERAS, MAX_VALUES, Key, Platform
from robot_arena.wire.problems import first_problem, look_alike, unknown_key

MAX_IMAGE_SIDE = 1920
# Six raw 720p images, which leaves room in a frame for the rest of an observation.
MAX_IMAGE_BYTES = 6 * 720 * 1280 * 3
MAX_HISTORY = 32
MAX_ROWS = 400
MAX_FINGERPRINT_LENGTH = 200
DEFAULT_RESOLUTION = (288, 512)
# Tells the relay that the client can pad images. The official client can only stretch them.
STATION_HEADERS = {"Arena-Pads-Images": "true"}
# Tells a server, as JSON, the `Playback` that is wanted in place of its own.
PLAYBACK_HEADER = "Arena-Playback"

# Among a policy's needs. No camera can have these names.
HISTORY, OVERLAP = "+history", "+overlap"

Execution = Literal["wait", "overlap", "rtc"]

_WHOLE_CHUNK = "rtc plays from the whole chunk"
NOTHING_TO_BLEND = "blend: it needs `execution: overlap`"
_Side = Annotated[int, Field(ge=1, le=MAX_IMAGE_SIDE)]
Resolution = tuple[_Side, _Side]
Cameras = Annotated[tuple[Key, ...], Field(max_length=MAX_CAMERAS)]


class MalformedConfig(WireError):
    """A server's handshake is not valid, or does not suit the platform."""


class Playback(BaseModel):
    """How a policy's chunks are to be played. A field that is None leaves it to the policy."""

    model_config = ConfigDict(extra="forbid")

    execution: Execution | None = Field(
        default=None, description="Whether the robot waits for each chunk, or moves meanwhile."
    )
    blend: int | None = Field(
        default=None, ge=0, le=MAX_ROWS, description="Rows over which a chunk fades into the next."
    )
    rows: int | None = Field(
        default=None, ge=1, le=MAX_ROWS, description="The most rows of a chunk that are played."
    )

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if self.rows and self.execution == "rtc":
            raise ValueError(f"rows: {_WHOLE_CHUNK}")
        return self

    def settings(self) -> dict[str, Any]:
        """Those of these three fields that are given."""
        return self.model_dump(include={*Playback.model_fields}, exclude_none=True)


class PolicyConfig(BaseModel):
    """What a policy needs in an observation, and the action space that it answers in."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    # No default: on a real arm a wrong guess is dangerous.
    action_space: Key
    cameras: Cameras = ()
    # Those of `cameras` that a station may lack.
    optional_cameras: Cameras = ()
    image_resolution: Resolution | None = None
    # Keep an image's proportions, between black bars. Otherwise it is stretched.
    pad_images: bool = False
    # Images keep the camera's size. `image_resolution` is then for clients that cannot send that.
    native_images: bool = False
    needs_session_id: bool = False
    # It draws its random numbers from the scene's seed, where a request has one.
    takes_seed: bool = False
    # How many consecutive observations a request holds, the present one included.
    history: int = Field(default=1, ge=1, le=MAX_HISTORY)
    # With `rtc`, a request also has `unplayed`, the last chunk's rows that are left, and `delay`,
    # the number of steps that the answer is expected to take.
    execution: Execution = "wait"
    # How many rows of a new chunk are mixed with those that they replace.
    blend: int = Field(default=0, ge=0, le=MAX_ROWS)
    # A row of the action space, to which the robot is moved before a rollout.
    start_pose: tuple[float, ...] | None = Field(default=None, max_length=MAX_VALUES)
    # It loads its weights at a connection's first message, so a reset is sent before the rollout.
    loads_on_demand: bool = False

    @property
    def image_shape(self) -> tuple[int, int, int]:
        return (*(self.image_resolution or DEFAULT_RESOLUTION), 3)

    @property
    def required_cameras(self) -> list[str]:
        return [camera for camera in self.cameras if camera not in self.optional_cameras]

    @property
    def needs(self) -> list[str]:
        """What a station must offer to run this policy: cameras, and what its loop can do."""
        abilities = {HISTORY: self.history > 1, OVERLAP: self.execution != "wait"}
        return self.required_cameras + [name for name, needed in abilities.items() if needed]

    def played(self, playback: Playback) -> "PolicyConfig":
        """This configuration with the execution and blend that `playback` states."""
        execution = playback.execution or self.execution
        if execution == "rtc" and self.execution != "rtc":
            raise MalformedConfig("execution: the server does not offer rtc; use overlap")
        if execution == "rtc" and playback.rows:
            raise MalformedConfig(f"rows: {_WHOLE_CHUNK}")
        if execution == "wait" and playback.blend:
            raise MalformedConfig(NOTHING_TO_BLEND)
        own = self.blend if execution == self.execution else 0
        blend = own if playback.blend is None else playback.blend
        return self.model_copy(update={"execution": execution, "blend": blend})

    def greeting(self, platform: Platform) -> dict[str, Any]:
        """This configuration as a handshake. Most DROID policies need only the official fields."""
        usual = {"image_resolution", "needs_session_id", "action_space", "cameras"}
        fields = self.model_dump(mode="json", include=usual)
        fields |= self.model_dump(mode="json", exclude_defaults=True)
        if platform.official:
            fields |= droid.CameraFields.asking_for(fields.pop("cameras")).model_dump()
        return fields

    @model_validator(mode="after")
    def _blends_only_while_moving(self) -> Self:
        if self.blend and self.execution == "wait":
            raise ValueError(NOTHING_TO_BLEND)
        return self

    @model_validator(mode="after")
    def _images_fit_in_a_frame(self) -> Self:
        height, width, colours = self.image_shape
        size = self.history * len(self.cameras) * height * width * colours
        if size > MAX_IMAGE_BYTES:
            raise ValueError(
                f"the images asked for take {size} bytes an observation and the limit is "
                f"{MAX_IMAGE_BYTES}: lower image_resolution"
            )
        return self


HANDSHAKE_KEYS = (
    *PolicyConfig.model_fields,
    *droid.CameraFields.model_fields,
    "platform",
    "action_names",
    "fingerprint",
    "metadata",
)


def checked_config(greeting: object, platform: Platform) -> PolicyConfig:
    """The configuration in a server's first message. It holds nothing that names the policy."""
    if not isinstance(greeting, Mapping):
        raise MalformedConfig(f"the configuration must be a map, not {described(greeting)}")
    try:
        if "action_space" in greeting:
            _check_keys(greeting, platform)
            stated_fingerprint(greeting)
            return _config(greeting, platform)
    except ValueError as error:
        cause = first_problem(error) if isinstance(error, ValidationError) else error
        raise MalformedConfig(f"the configuration is not valid: {cause}") from error
    misspelt = [key for key in ignored_keys(greeting) if look_alike(key, ["action_space"])]
    raise MalformedConfig(
        f"the configuration has {f'{misspelt[0]!r} but ' if misspelt else ''}no action_space, "
        "which is never guessed: declare it, or for a plain openpi server name a preset with "
        "--openpi-config"
    )


def stated_fingerprint(greeting: Mapping[Any, Any]) -> str | None:
    """The text by which a server identifies its weights, if it gives one."""
    text = greeting.get("fingerprint")
    if text is None:
        return None
    if isinstance(text, str) and text.isprintable() and 0 < len(text) <= MAX_FINGERPRINT_LENGTH:
        return str(text)
    raise MalformedConfig(
        f"fingerprint: must be one line of text, of up to {MAX_FINGERPRINT_LENGTH} characters"
    )


def ignored_keys(greeting: Mapping[Any, Any]) -> list[str]:
    """The keys of a handshake that mean nothing here."""
    return [str(key)[:80] for key in greeting if key not in HANDSHAKE_KEYS]


def _check_keys(greeting: Mapping[Any, Any], platform: Platform) -> None:
    # Servers of the official protocol may add their own keys, so there only misspellings fail.
    # The first hundred are enough: comparing spellings is slow.
    for key in ignored_keys(greeting)[:100]:
        if not platform.official or look_alike(key, HANDSHAKE_KEYS[:-1]):
            raise ValueError(unknown_key(key, HANDSHAKE_KEYS))
    named = greeting.get("platform")
    if named is not None and not (isinstance(named, str) and named.upper() == platform.name):
        raise ValueError(f"platform: the policy is for {str(named)[:80]}, not {platform.name}")


def _config(greeting: Mapping[Any, Any], platform: Platform) -> PolicyConfig:
    stated = {
        key: value.tolist() if isinstance(value, np.ndarray | np.generic) else value
        for key, value in greeting.items()
        if key in HANDSHAKE_KEYS and (value is not None or key == "action_space")
    }
    official = droid.CameraFields.model_validate(stated)
    fields = {key: stated[key] for key in PolicyConfig.model_fields if key in stated}
    if platform.official:
        fields.setdefault("cameras", official.images)
    else:
        # The official SDK always sends its camera fields. Here they can only mean all or none.
        fields.setdefault("cameras", platform.cameras if official.images else ())
    config = PolicyConfig.model_validate(fields)
    if config.action_space not in platform.actions:
        spaces = ", ".join(platform.actions)
        raise ValueError(f"action_space: {platform.name} has {spaces}, not {config.action_space}")
    limits, pose = platform.actions[config.action_space], config.start_pose
    named = stated.get("action_names")
    names = [str(name) for name in named] if isinstance(named, list) else []
    if names and sorted(names) == sorted(limits.names) and names != list(limits.names):
        raise ValueError(
            f"action_names: {platform.name} has another order, {', '.join(limits.names)}; "
            "`arena policy serve --platform` follows it"
        )
    if pose is not None and not (
        "position" in config.action_space
        and len(pose) == limits.width
        and np.array_equal(np.clip(pose, limits.low, limits.high), pose)
    ):
        raise ValueError(f"start_pose: must be {limits.width} positions within the limits")
    known = platform.cameras + droid.IMAGES * platform.official
    if unknown := [camera for camera in config.required_cameras if camera not in known]:
        cameras = ", ".join(platform.cameras) or "none"
        raise ValueError(f"cameras: {platform.name} has {cameras}, not {unknown[0]}")
    if platform.official:
        cameras_in_order = droid.CameraFields.asking_for(config.cameras).images
    else:
        cameras_in_order = tuple(name for name in platform.cameras if name in config.cameras)
    if stray := [camera for camera in config.optional_cameras if camera not in config.cameras]:
        raise ValueError(f"optional_cameras: {stray[0]} is not among the cameras asked for")
    optional = tuple(camera for camera in config.optional_cameras if camera in cameras_in_order)
    return PolicyConfig.model_validate(
        fields | {"cameras": cameras_in_order, "optional_cameras": optional}
    )


def too_short(rows: int, rate: float, latency: float) -> str | None:
    """A message if overlapped chunks of this length cannot keep a robot moving."""
    # A chunk's first rows are past when it arrives, and the rest must last until the next.
    if rows >= 2 * latency * rate:
        return None
    cause = f"a chunk of {rows} rows is too short to cover {latency * 1000:.0f} ms"
    return f"{cause}: it can hold {rows / (2 * latency):.3g} Hz, not {rate:g}"
