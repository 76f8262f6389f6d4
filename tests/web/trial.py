"""An experiment with scenes, measures, failure reasons and videos, played through the API."""

import random

from tests.experiments.lab import Lab
from tests.support.videos import mp4

HOSTILE = "<img src=x onerror=alert(1)>"
# Each policy's training step, chance of success and usual time. The last one fails on the sponge.
POLICIES = {"run_step_10000": (10_000, 0.4, 14), "run_step_20000": (20_000, 0.7, 11)}
POLICIES["run_step_40000"] = (40_000, 0.9, 8)
SCENES = {"position": ["P10", "P2", "P1"], "object": ["cup", "sponge"]}


def start(api, person=None, **values):
    policies = [
        {
            "name": name,
            "url": f"ws://127.0.0.1:9/{name}",
            "step": step,
            "execution": "overlap",
            "fingerprint": f"sha256:{step:08x}",
            "source": {"lerobot": f"outputs/run/checkpoints/{step}"},
        }
        for name, (step, *_) in POLICIES.items()
    ]
    tasks = [{"instruction": "put the {object} in the bin", "scenes": SCENES}]
    return Lab(api, person, **{"policies": policies, "tasks": tasks, "seed": 7} | values)


def play(lab, rounds, videos=False, note=""):
    """Returns the rounds that it played."""
    played = []
    while len(played) < rounds and (round_ := lab.ask()["round"]):
        session = f"/sessions/{round_['session_id']}"
        for label, name in lab.names(round_).items():
            lab.relay_saw(round_, label)
            lab.person.put(f"{session}/episodes/{label}", _result(name, round_))
            if videos:
                video = mp4(30 * round_["number"] + ord(label))
                lab.person.put(f"{session}/episodes/{label}/files/left", data=video)
        lab.person.put(f"{session}/verdict", {"feedback": note})
        lab.settle()
        played.append(round_)
    return played


def _result(name, round_):
    step, chance, seconds = POLICIES[name]
    luck = random.Random(f"{name} {round_['number']}")
    weak = step == 40_000 and round_["conditions"].get("object") == "sponge"
    done = not weak and luck.random() < chance
    timing = {"rate": 29.5, "inference_median": 0.12, "inference_max": 0.31, "limited": 0.02}
    return timing | {
        "progress": float(done),
        "seconds": seconds * luck.uniform(0.8, 1.2) if done else 20,
        "waited": 0.4,
        "ended": "success" if done else "limit",
        "failure": None if done else "dropped it" if weak else "missed the grasp",
    }
