import numpy as np

from tests.evaluator.stand_ins import TASK
from tests.support.policy_servers import PolicyServer
from tests.support.waiting import wait_for

REST = [0, -0.96, 1.16, 0, -0.3, 0, 1] * 2
CAMERAS = ["cam_high", "cam_left_wrist", "cam_right_wrist"]


def test_an_aloha_shaped_session_runs_against_servers_with_openpis_keys(open_arena, station):
    arena, robot = open_arena(), station.robot
    operator, servers = arena.api.operator, []
    for name in ("one", "two"):
        servers.append(PolicyServer(openpi=True, reply={"actions": np.tile(REST, (50, 1))}))
        url, preset = arena.enter_context(servers[-1]).url, {"preset": "aloha"}
        operator.post(
            "/policies", {"name": name, "url": url, "platform": "ALOHA", "openpi_config": preset}
        )
        operator.post(f"/policies/{name}/approve")
        wait_for(lambda name=name: operator.get(f"/policies/{name}")["in_pool"])
        servers[-1].observations.clear()
    robot.cameras, robot.state = CAMERAS, lambda: {"joint_position": REST}
    station.run(arena, platform="aloha", max_steps=30)

    (session,) = arena.sessions()
    assert (session.status, session.platform) == ("counted", "ALOHA")
    assert [episode.measures["rate"] for episode in session.episodes] == [50, 50]
    assert {f"A/{camera}" for camera in CAMERAS} < {*arena.files(session)}
    assert np.shape(robot.actions) == (60, 14)
    # 25 rows of each chunk are played.
    seen, _ = servers[0].observations
    assert ({*seen}, seen["prompt"]) == ({"state", "prompt", "images"}, TASK)
    assert list(seen["images"]) == CAMERAS and seen["state"].shape == (14,)
    high = seen["images"]["cam_high"]
    assert high.shape == (3, 224, 224) and (high[0, 0, 112], high[0, 112, 112]) == (0, 40)
