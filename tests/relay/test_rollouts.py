import time

import numpy as np
import pytest

from tests.support.waiting import wait_for


@pytest.mark.parametrize("backend", ["embedded", "servers"])
def test_a_rollout_is_carried_and_recorded_from_its_first_inference(rig):
    rig.admitted(reply=lambda _: time.sleep(0.02) or {"actions": np.full((15, 8), 0.5)})
    trial = rig.session()
    client = rig.connect(trial)
    assert rig.rollout(trial) is None

    actions = client.infer()["actions"]

    assert actions.dtype == np.float32
    assert actions.tolist() == [[0.5] * 8] * 15
    first = rig.rollout(trial)
    assert (first.inferences, first.observed, first.prompt_matched) == (1, True, True)
    for _ in range(3):
        client.infer()
    wait_for(lambda: rig.rollout(trial).inferences == 4)
    assert rig.rollout(trial).latency_seconds >= 4 * 0.02
    assert rig.rollout(trial, "B") is None
