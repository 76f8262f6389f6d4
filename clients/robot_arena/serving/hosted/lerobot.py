"""LeRobot checkpoints in one process, which imports PyTorch once for all of them."""

from __future__ import annotations

import gc
import os
from typing import Any

from robot_arena.foreign.errors import explained
from robot_arena.foreign.imports import require_lerobot
from robot_arena.serving.hosted import send_output_to


class Checkpoints:
    def __init__(self, log: str | None) -> None:
        send_output_to(log)
        require_lerobot()
        # Idle threads would otherwise spin, and take the cores from a simulator.
        os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
        self._loaded: dict[str, Any] = {}
        self._episodes: dict[str, tuple[Any, Any]] = {}

    def download(self, name: str, revision: str | None) -> str:
        """The folder of a model on the hub."""
        with explained(f"{name} is not a folder, and the hub does not give it"):
            from huggingface_hub import snapshot_download

            return str(snapshot_download(name, revision=revision))

    def free_gpu_bytes(self, device: str | None) -> int | None:
        import torch

        if not (device or "cuda").startswith("cuda") or not torch.cuda.is_initialized():
            return None
        return int(torch.cuda.mem_get_info(device)[0])

    def load(self, key: str, folder: str, *options: Any) -> dict[str, Any]:
        """Loads a checkpoint unless it is there, and describes it."""
        with explained(f"{folder} cannot be loaded"):
            from robot_arena.serving.hosted.lerobot_checkpoint import Checkpoint

            if key not in self._loaded:
                self._loaded[key] = Checkpoint(folder, *options)
            about: dict[str, Any] = self._loaded[key].describe()
        return about

    def unload(self, key: str) -> None:
        import torch

        self._loaded.pop(key, None)
        gc.collect()
        torch.cuda.empty_cache()

    def infer(self, key: str, episode: str, settings: Any, request: Any) -> Any:
        """`settings` is read at an episode's first request."""
        with explained("the checkpoint failed"):
            if episode not in self._episodes:
                checkpoint = self._loaded[key]
                runner = checkpoint.start_episode(**settings)
                self._episodes[episode] = checkpoint.idle[settings["execution"]], runner
            return self._episodes[episode][1].infer(**request)

    def end_episode(self, episode: str) -> None:
        if episode in self._episodes:
            idle, runner = self._episodes.pop(episode)
            idle.append(runner)
