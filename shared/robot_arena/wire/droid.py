"""DROID's description, and the names that the official protocol gives its cameras."""

import math
from collections.abc import Collection
from typing import Any, Self

from pydantic import BaseModel, Field

NAME = "DROID"
# As stations and videos name them. Policies get the names in `IMAGES`.
CAMERAS = ("left", "right", "wrist")
# Height and width of a ZED camera's image, which the official client stretches to any size.
CAMERA_PROPORTIONS = (9, 16)

_EYES = ("left", "right")
IMAGES = tuple(
    f"{camera}_{eye}"
    for camera in ("exterior_image_1", "exterior_image_2", "wrist_image")
    for eye in _EYES
)

_TURN = 2 * math.pi


def _within(*magnitudes: float) -> dict[str, Any]:
    return {"low": [-each for each in magnitudes], "high": list(magnitudes)}


DESCRIPTION = {
    "name": NAME,
    "rate": 15,
    "cameras": CAMERAS,
    "official_keys": True,
    "state": {"joint_position": 7, "cartesian_position": 6, "gripper_position": 1},
    # The last column is the gripper. DROID asserts that velocities are within ±1, where 1 is a
    # step of 0.2 rad, or of 7.5 cm and 0.15 rad (its robot_ik_solver.py). Our steps are larger,
    # since the arm lags behind a chunk.
    "actions": {
        # The wider of the Panda's and the FR3's ranges in DROID's config/*/franka_hardware.yaml.
        "joint_position": {
            "low": [-2.8, -1.68, -2.8, -2.97, -2.8, 0.08, -2.9, -10],
            "high": [2.8, 1.68, 2.8, -0.16, 2.8, 4.4, 2.9, 10],
            "max_step": [0.3] * 7 + [20],
            "tolerance": [0.5] * 7 + [0],
            "binary": [7],
        },
        "joint_velocity": _within(*[1] * 8) | {"tolerance": 9, "binary": [7]},
        # The workspace in the same files, cut off below the lowest point that the arm can reach.
        "cartesian_position": {
            "low": [-1, -1, -0.4, *[-2 * _TURN] * 3, -10],
            "high": [1, 1, 1, *[2 * _TURN] * 3, 10],
            "max_step": [0.12] * 3 + [0.5] * 3 + [20],
            "tolerance": [0.25] * 3 + [0] * 4,
            "circular": [3, 4, 5],
            "binary": [6],
        },
        "cartesian_velocity": _within(*[1] * 7) | {"tolerance": 9, "binary": [6]},
    },
    "rest": {
        "joint_position": [0, -0.63, 0, -2.51, 0, 1.88, 0],
        "cartesian_position": [0.36, 0, 0.49, 3.14, 0, 0],
        "gripper_position": [0],
    },
    # No Franka reports a state outside these.
    "state_limits": {
        "joint_position": _within(*[4.75] * 7),
        "cartesian_position": _within(*[2] * 3, *[_TURN] * 3),
        "gripper_position": _within(2),
    },
}


class CameraFields(BaseModel):
    """How the official handshake asks for cameras."""

    needs_wrist_camera: bool = True
    n_external_cameras: int = Field(default=1, ge=0, le=2)
    needs_stereo_camera: bool = False

    @classmethod
    def asking_for(cls, names: Collection[str]) -> Self:
        """The fields that cover `names`, which are from `CAMERAS` or `IMAGES`."""
        exterior = [int(name.split("_")[2]) for name in names if name.startswith("exterior")]
        return cls(
            needs_wrist_camera=any(name.startswith("wrist") for name in names),
            n_external_cameras=max(len({"left", "right"} & {*names}), *exterior, 0),
            needs_stereo_camera=any(name.endswith("_right") for name in names),
        )

    @property
    def images(self) -> tuple[str, ...]:
        cameras = [f"exterior_image_{n + 1}" for n in range(self.n_external_cameras)]
        if self.needs_wrist_camera:
            cameras.append("wrist_image")
        eyes = _EYES if self.needs_stereo_camera else _EYES[:1]
        return tuple(f"{camera}_{eye}" for camera in cameras for eye in eyes)


def offered_images(
    cameras: Collection[str], *, external_cameras: int, wrist_camera: bool, stereo_cameras: bool
) -> set[str]:
    """The official images that a station can give, from `cameras` and within its counts."""
    present = CameraFields.asking_for(cameras)
    fields = CameraFields(
        needs_wrist_camera=present.needs_wrist_camera and wrist_camera,
        n_external_cameras=min(present.n_external_cameras, external_cameras),
        needs_stereo_camera=stereo_cameras,
    )
    return set(fields.images)


def image_sources(images: Collection[str], third_person: str | None) -> dict[str, str]:
    """The station's camera for each official image. A second eye is `left_stereo` and so on."""
    both = CameraFields.asking_for(images).n_external_cameras == 2
    cameras = {
        "exterior_image_1": "left" if both else third_person or "left",
        "exterior_image_2": "right",
        "wrist_image": "wrist",
    }
    return {
        image: cameras[camera] + ("_stereo" if eye == "right" else "")
        for image in images
        for camera, _, eye in [image.rpartition("_")]
    }
