"""The requests of the official RoboArena evaluation client, version 1.5, field for field."""

from contextlib import ExitStack
from itertools import zip_longest

import httpx
from websockets.sync.client import connect

from robot_arena.wire.codec import pack, unpack
from tests.support.policy_servers import observation


def notes(preference="A", feedback="A was quicker", valid=True):
    lines = ["VALID_SESSION:"] * valid + [f"PREFERENCE={preference}"]
    return "\n".join(lines + [f"LONGFORM_FEEDBACK={feedback}"] * bool(feedback))


class OfficialClient:
    """`arena` is a URL or a WSGI app."""

    def __init__(self, arena, email, code):
        if isinstance(arena, str):
            self.http = httpx.Client(base_url=arena, trust_env=False, timeout=120)
        else:
            self.http = httpx.Client(base_url="http://arena", transport=httpx.WSGITransport(arena))
        self.email, self.code = email, code

    def check_version(self, version="1.5"):
        return self.http.post("/version_check", json={"client_version": version})

    def validate(self):
        fields = {"evaluator_email": self.email, "institution": "lab", "evaluator_code": self.code}
        return self.http.post("/validate_evaluator_access", json=fields)

    def pair_request(self, instruction="stack the cups"):
        return {
            "evaluator_name": self.email,
            "evaluator_code": self.code,
            "eval_location": "lab",
            "language_instruction": instruction,
            "robot_name": "DROID",
        }

    def ask(self, instruction="stack the cups"):
        reply = self.http.post("/get_policies_to_compare", json=self.pair_request(instruction))
        if reply.is_success:
            self.instruction, self.session_id = instruction, reply.json()["session_id"]
            self.policies = {side["label"]: side for side in reply.json()["policies"]}
        return reply

    def upload(self, label, progress="0.800", files=None, **changed):
        side = self.policies.get(label, self.policies["A"])
        fields = {
            "session_id": self.session_id,
            "evaluator_code": self.code,
            "command": self.instruction,
            "policy_letter": f"{label};avg_latency=0.070",
            "partial_success": progress,
            "binary_success": "0",
            "duration": "39",
            "policy_ip": side["ip"],
            "policy_port": str(side["port"]),
            "third_person_camera_type": "left_image",
            "third_person_camera_id": "",
            "timestamp": "2026_12_25_16_43_48",
        }
        parts = {name: (name, content) for name, content in (files or {}).items()}
        return self.http.post("/upload_eval_data", data=fields | changed, files=parts)

    def terminate(self, text=None):
        fields = {"session_id": self.session_id, "evaluator_code": self.code}
        fields["evaluation_notes"] = notes() if text is None else text
        return self.http.post("/terminate_session", data=fields)

    def connect(self, label):
        side = self.policies[label]
        address = f"ws://{side['ip']}:{side['port']}"
        return connect(address, compression=None, max_size=None, proxy=None, open_timeout=120)

    def run_episodes(self, videos=()):
        """Rolls out and uploads both policies, and returns all that their sockets said."""
        heard = []
        with ExitStack() as sockets:
            opened = []
            for label, progress, video in zip_longest("AB", ("0.800", "0.300"), videos):
                opened.append(socket := sockets.enter_context(self.connect(label)))
                config = unpack(socket.recv())
                socket.send(pack(observation(config, self.instruction)))
                heard += [config, dict(socket.response.headers), unpack(socket.recv())]
                files = {"video_left": video, "npz_file": b"a pickle"} if video else {}
                self.upload(label, progress, files).raise_for_status()
            for socket in opened:
                socket.send(pack({"endpoint": "reset"}))
                assert socket.recv() == "reset successful"
        return heard
