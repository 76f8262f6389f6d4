"""What can be told from a LeRobot checkpoint's folder, without LeRobot."""

import json
import re
from pathlib import Path
from typing import Any

from robot_arena.serving import fingerprints

CONFIG, ADAPTER = "config.json", "adapter_config.json"
_PROCESSORS = ("policy_preprocessor.json", "policy_postprocessor.json")
# Training saves a step's checkpoint in this subfolder.
_MODEL = "pretrained_model"
# They say where a checkpoint was made, and not how it acts.
_PLACES = ("device", "pretrained_path", "repo_id", "base_model_name_or_path")
_MAX_HEADER_BYTES = 100 * 2**20


def model_folder(path: Path) -> Path:
    return path / _MODEL if (path / _MODEL).is_dir() else path


def run_checkpoints(path: Path) -> Path | None:
    """The folder that holds the steps, if `path` is that or a training run's."""
    if (model_folder(path) / CONFIG).exists():
        return None
    folders = (path / "checkpoints", path)
    return next((each for each in folders if any(each.glob(f"*/{_MODEL}"))), None)


def training_step(folder: Path) -> int | None:
    """From the training state, or else from a name such as 020000 or step-250."""
    step = folder.parent if folder.name == _MODEL else folder
    try:
        return int(settings(step / "training_state" / "training_step.json")["step"])
    except (ValueError, KeyError, TypeError):
        number = re.fullmatch(r"(?:.*(?:step|ckpt|checkpoint)s?[-_]?)?(\d{1,9})", step.name.lower())
        return int(number[1]) if number else None


def require_whole(folder: Path) -> None:
    """Refuses a folder that is not a checkpoint, or is still being written."""
    if not (folder / CONFIG).exists():
        raise ValueError(f"{folder} has no {CONFIG}, so it is not a LeRobot checkpoint")
    if "type" not in settings(folder / CONFIG):
        raise ValueError(f"{folder / CONFIG} has no type, so it is not a LeRobot checkpoint")
    require_weights(folder, "adapter_model" if (folder / ADAPTER).exists() else "model")
    for name in _PROCESSORS:
        for step in settings(folder / name).get("steps", ()):
            if "state_file" in step:
                _require_tensors(folder / step["state_file"])


def require_weights(folder: Path, stem: str = "model") -> None:
    index = folder / f"{stem}.safetensors.index.json"
    shards = settings(index).get("weight_map", {}) if index.exists() else {}
    for name in {*shards.values()} or [f"{stem}.safetensors"]:
        _require_tensors(folder / name)


def weight_files(folder: Path, base: Path | None) -> list[Path]:
    return [path for each in (folder, base) if each for path in sorted(each.glob("*.safetensors"))]


def fingerprint(folder: Path, base: Path | None = None) -> str:
    """SHA-256 over the weights, an adapter's base, the processors' statistics and the settings."""
    paths = [folder / name for name in (CONFIG, *_PROCESSORS, ADAPTER) if (folder / name).exists()]
    text = "".join(json.dumps(settings(path, _PLACES), sort_keys=True) for path in paths)
    return fingerprints.fingerprint(weight_files(folder, base), text)


def settings(path: Path, left_out: tuple[str, ...] = ()) -> dict[str, Any]:
    try:
        found = json.loads(
            path.read_bytes(),
            object_hook=lambda each: {key: each[key] for key in each if key not in left_out},
        )
    except OSError as error:
        raise ValueError(f"{path}: {error.strerror}") from None
    except (ValueError, RecursionError):
        found = None
    if not isinstance(found, dict):
        raise ValueError(f"{path} is damaged, or still being written")
    return found


def _require_tensors(path: Path) -> None:
    """A safetensors file starts with a header that says how long it is."""
    try:
        with path.open("rb") as file:
            length = int.from_bytes(file.read(8), "little")
            header = json.loads(file.read(min(length, _MAX_HEADER_BYTES)))
        header.pop("__metadata__", None)
        end = max((tensor["data_offsets"][1] for tensor in header.values()), default=0)
        if path.stat().st_size == 8 + length + end:
            return
    except OSError as error:
        raise ValueError(f"{path}: {error.strerror}") from None
    except (ValueError, LookupError, TypeError, AttributeError):
        pass
    raise ValueError(f"{path} is damaged, or still being written")
