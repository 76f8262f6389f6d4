"""Plain openpi servers: the configuration that their owners state, and the presets."""

from collections.abc import Mapping
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from robot_arena.wire import droid
from robot_arena.wire.config import (
    Cameras,
    MalformedConfig,
    Playback,
    PolicyConfig,
    Resolution,
    checked_config,
)
from robot_arena.wire.platforms import BUILT_IN, Key, Platform

Preset = Literal["droid", "aloha", "libero"]

_PADDED = {"image_resolution": (224, 224), "pad_images": True}
# What openpi's own client for each platform does.
PRESETS: dict[str, dict[str, Any]] = {
    "droid": _PADDED | {"action_space": "joint_velocity", "rows": 8},
    "aloha": _PADDED | {"action_space": "joint_position", "rows": 25},
    "libero": _PADDED | {"action_space": "cartesian_velocity", "rows": 5},
}
_ALOHA_REQUIRED_CAMERA = "cam_high"


class OpenpiConfig(Playback):
    """Stands in for the handshake of a plain openpi server. A field overrides the preset's."""

    preset: Preset | None = None
    action_space: Key | None = Field(default=None, description="Required without a preset.")
    image_resolution: Resolution | None = None
    pad_images: bool | None = None
    action_keys: tuple[Key, ...] | None = Field(
        default=None, max_length=32, description="The arrays to join, if a reply has named ones."
    )
    cameras: Cameras | None = None
    needs_session_id: bool | None = None
    needs_wrist_camera: bool | None = None
    n_external_cameras: int | None = Field(default=None, ge=0, le=2)
    needs_stereo_camera: bool | None = None

    @model_validator(mode="after")
    def _states_an_action_space(self) -> Self:
        if not (self.preset or self.action_space):
            raise ValueError(f"give action_space, or a preset: {', '.join(PRESETS)}")
        if self.execution == "rtc":
            raise ValueError("execution: openpi has no rtc; use overlap")
        return self

    @property
    def platform(self) -> str | None:
        """The built-in platform that the preset is for."""
        return self.preset and self.preset.upper()

    def rows_played(self, config: PolicyConfig) -> int | None:
        """Without pauses, the rows after those that openpi's client plays are needed too."""
        usual = PRESETS.get(self.preset or "", {}).get("rows")
        return self.rows or (usual if config.execution == "wait" else None)

    def config(self, platform: Platform, metadata: Mapping[Any, Any] | None = None) -> PolicyConfig:
        """The handshake that the server would send if it could."""
        # A lab may have its own description of such a robot, with other limits or fewer cameras.
        if self.platform and (why := _unsuited(BUILT_IN[self.platform], platform)):
            raise MalformedConfig(
                f"the preset {self.preset} is for {self.platform}, not {platform.name}: {why}"
            )
        stated = PRESETS.get(self.preset or "", {}) | self.model_dump(exclude_none=True)
        if self.preset == "aloha" and self.cameras is None:
            # Its server masks the images that it is not sent.
            stated["optional_cameras"] = sorted({*platform.cameras} - {_ALOHA_REQUIRED_CAMERA})
        metadata = metadata or {}
        if metadata.get("needs_session_id") is True:
            stated.setdefault("needs_session_id", True)
        if self.preset == "aloha" and metadata.get("reset_pose") is not None:
            stated["start_pose"] = _both_arms(metadata["reset_pose"])
        own = ("preset", "rows", "action_keys")
        return checked_config({key: stated[key] for key in stated if key not in own}, platform)


def _both_arms(pose: Any) -> list[float]:
    """As openpi's client reads `reset_pose`: each arm's six joints, with the grippers open."""
    joints = pose.tolist() if isinstance(pose, np.ndarray) else pose
    if not isinstance(joints, list):
        raise MalformedConfig("the server's reset_pose must be a list of joint angles")
    return [*joints[:6], 1.0] * 2


def _unsuited(usual: Platform, platform: Platform) -> str | None:
    if usual.name == droid.NAME and not platform.official:
        return "it has other keys for its cameras"
    if strange := [camera for camera in platform.cameras if camera not in usual.cameras]:
        return f"it knows no camera {strange[0]}"
    return None if platform.state == usual.state else f"its state is {usual.state}"
