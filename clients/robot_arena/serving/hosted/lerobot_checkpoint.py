"""Loading a checkpoint as LeRobot's rollout does, and finding what it was trained on."""

from __future__ import annotations

import copy
import gc
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
from lerobot.configs.policies import PreTrainedConfig
from lerobot.policies.factory import get_policy_class, make_pre_post_processors
from lerobot.utils.constants import OBS_STATE
from lerobot.utils.import_utils import register_third_party_plugins
from safetensors import safe_open

from robot_arena.foreign.errors import DriverError
from robot_arena.serving.hosted.lerobot_runners import Runner, runner_for


class Checkpoint:
    """One copy of the weights, for any number of episodes at once."""

    def __init__(self, folder: str, base: str | None, device: str | None, trusted: bool) -> None:
        register_third_party_plugins()
        kind = json.loads(Path(folder, "config.json").read_bytes())["type"]
        if kind not in PreTrainedConfig.get_known_choices():
            raise DriverError(f"this LeRobot has no {kind}: use the environment that trained it")
        config = PreTrainedConfig.from_pretrained(folder)
        config.device, config.pretrained_path = device or config.device, Path(folder)
        config.trust_remote_code = trusted
        # The checkpoint holds the backbone's weights too, so nothing needs downloading.
        if hasattr(config, "pretrained_backbone_weights"):
            config.pretrained_backbone_weights = None
        # As in LeRobot's rollout: compiling is a setting of the training run.
        if hasattr(config, "compile_model"):
            config.compile_model = False
        policy = _policy(config, folder, base).to(config.device).eval()
        processors = make_pre_post_processors(
            config,
            pretrained_path=folder,
            preprocessor_overrides={"device_processor": {"device": config.device}},
        )
        runner = runner_for(policy, *processors)
        # One that has run may hold threads or CUDA graphs, which cannot be copied.
        self._unused = _copy(runner)
        # By execution, since rtc needs gradients through what a model has cached.
        self.idle: dict[str, list[Runner]] = {"wait": [runner], "overlap": [], "rtc": []}

    def describe(self) -> dict[str, Any]:
        """`inputs` has the names that the preprocessor takes, which it may then rename.

        A fine-tune's config keeps its base's cameras and state width. Its statistics are those
        of the data that it was trained on, so they tell which of these it really has.
        """
        runner, config = self._unused, self._unused.policy.config
        steps = runner.before.steps
        renamed = {new: old for s in steps for old, new in getattr(s, "rename_map", {}).items()}
        # A step's state has keys such as observation.state.mean.
        saved = [(key.rpartition("."), v) for step in steps for key, v in step.state_dict().items()]
        seen = {
            renamed.get(name, name): list(values.shape)
            for (name, _, statistic), values in saved
            if statistic != "count"
        }
        inputs = {
            renamed.get(name, name): list(feature.shape)
            for name, feature in config.input_features.items()
            if "empty_camera" not in name and all(feature.shape)
        }
        return {
            "type": config.type,
            "inputs": inputs,
            "trained": {name: seen[name] for name in inputs if name in seen},
            "renamed": list(renamed.values()),
            "pads_state": getattr(config, "max_state_dim", None) in inputs.get(OBS_STATE, ()),
            "action_names": getattr(config, "action_feature_names", None),
            "history": runner.history,
            "rows": runner.most_rows,
            "executions": runner.executions,
        }

    def start_episode(self, **settings: Any) -> Runner:
        idle = self.idle[settings["execution"]]
        runner = idle.pop() if idle else _copy(self._unused)
        runner.start(**settings)
        return runner


def _copy(runner: Runner) -> Runner:
    """Everything but the weights is copied, since a policy may keep state anywhere."""
    # Not `policy.parameters()`, from which some policies hide their frozen encoders.
    weights = [each for each in gc.get_objects() if issubclass(type(each), torch.nn.Parameter)]
    return copy.deepcopy(runner, {id(each): each for each in (*weights, *runner.policy.buffers())})


def _policy(config: Any, folder: str, base: str | None) -> Any:
    policy = get_policy_class(config.type).from_pretrained(base or folder, config=config)
    trained = {name: each for name, each in policy.named_parameters() if each.requires_grad}
    _require_loaded(trained, base or folder)
    if base is None:
        return policy
    from peft import PeftModel

    known = {id(each) for each in policy.parameters()}
    # The adapter's layers are put into the policy itself.
    policy = PeftModel.from_pretrained(policy, folder).get_base_model()
    added = {name: each for name, each in policy.named_parameters() if id(each) not in known}
    _require_loaded(added, folder)
    return policy


def _require_loaded(parameters: dict[str, Any], folder: str) -> None:
    """LeRobot's loaders only warn of weights that are missing or do not fit, and leave them random.

    They also rename and cast what they load, so a parameter is looked for by its first values.
    """
    dtypes = {each.dtype for each in parameters.values()}
    saved = {_sample(tensor, dtype) for tensor in _saved_tensors(folder) for dtype in dtypes}
    missing = [
        name
        for name, each in parameters.items()
        # A loader may pass a weight through half precision, and back.
        if _sample(each, each.dtype) not in saved and _sample(each, torch.bfloat16) not in saved
    ]
    if missing:
        raise DriverError(
            f"{len(missing)} of the model's {len(parameters)} weights, such as {missing[0]}, did "
            f"not load from {folder}, and would be random"
        )


def _saved_tensors(folder: str) -> Iterable[Any]:
    for path in Path(folder).glob("*.safetensors"):
        with safe_open(str(path), framework="pt") as file:
            # They are mapped from the file, so only what is looked at is read.
            yield from map(file.get_tensor, file.keys())


def _sample(tensor: Any, dtype: Any) -> tuple[Any, ...]:
    return (tensor.numel(), *tensor.detach().flatten()[:8].to(dtype).tolist())
