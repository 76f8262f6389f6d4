"""A chat-completions endpoint on loopback, which says whatever a test tells it to."""

import json
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

SCENE = {
    "category": "Tool Use",
    "view_clear": True,
    "lighting_good": False,
    "cluttered": True,
    "instruction_clear": True,
    "reasoning_needed": False,
    "description": "A cup beside a bowl.",
}
# The first words of each job's prompt.
JOBS = {
    "label": "You label one trial",
    "read": "You label one sentence",
    "report": "You write a report",
}
# What the honest model finds in a sentence with this word.
SIGNS = {"at once": "fast", "unable": "missed the grasp", "froze": "froze", "bumped": "collided"}


@dataclass
class Raw:
    status: int
    body: str
    headers: dict = field(default_factory=dict)


@dataclass
class Completion:
    """Without `usage`, the endpoint counts the prompt as a real one would."""

    content: str | None
    finish_reason: str = "stop"
    refusal: str | None = None
    usage: dict | None = None

    def to(self, asked):
        message = {"content": self.content, "refusal": self.refusal}
        choice = {"message": message, "finish_reason": self.finish_reason}
        usage = self.usage or {"prompt_tokens": asked.tokens, "completion_tokens": 20}
        return Raw(200, json.dumps({"choices": [choice], "usage": usage}))


def failure(status, code, message="no", **headers):
    return Raw(status, json.dumps({"error": {"code": code, "message": message}}), headers)


class Asked:
    def __init__(self, body, headers):
        self.body, self.headers = body, headers
        *self.prefix, content = (message["content"] for message in body["messages"])
        self.rules = self.prefix[0]
        parts = [{"text": content}] if isinstance(content, str) else content
        self.data = json.loads(parts[0]["text"])
        self.pictures = [part["image_url"]["url"] for part in parts[1:]]
        self.tokens = len("".join([*self.prefix, parts[0]["text"]])) // 4
        self.schema = body["response_format"]["json_schema"]["schema"]
        (self.job,) = (job for job, words in JOBS.items() if words in self.rules)
        if self.job == "report" and any("rejected" in each for each in self.data.values()):
            self.job = "repair"

    def fields(self, key):
        """The schemas of the fields of the object that the reply has under this key."""
        schema = self.schema["properties"][key]
        reference = schema.get("anyOf", [schema])[0]["$ref"]
        return self.schema["$defs"][reference.rpartition("/")[2]]["properties"]

    def citable(self, topic):
        return self.fields(topic)["cites"]["items"]["enum"]


def writing(texts, cites=None):
    """A model that writes these texts, by topic, and cites each topic's first quotation."""

    def answer(asked):
        return {
            topic: {"text": texts[topic], "cites": cites or asked.citable(topic)[:1]}
            if topic in texts
            else None
            for topic in asked.data
        }

    return answer


def honest(asked):
    if asked.job == "label":
        return SCENE | {"category": "Pick and Place", "lighting_good": True, "cluttered": False}
    if asked.job == "read":
        found = [name for sign, name in SIGNS.items() if sign in asked.data["sentence"]]
        return dict.fromkeys(asked.schema["properties"], found or ["none"])
    if asked.job == "repair":
        return dict.fromkeys(asked.data)
    texts = {"fast": "It grasps promptly.", "missed the grasp": "It falls short of the cup."}
    return writing(texts | {"overall": "It moves with care."})(asked)


class ModelServer(ThreadingHTTPServer):
    """Set `answers[job]` to a reply, or to a function of the request that gives one."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.answers, self.asked = {}, []
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def jobs(self, job):
        return [each for each in self.asked if each.job == job]

    def stop(self):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.asked.append(asked := Asked(body, self.headers))
        reply = self.server.answers.get(asked.job, honest)
        reply = reply(asked) if callable(reply) else reply
        reply = Completion(json.dumps(reply)) if isinstance(reply, dict) else reply
        reply = reply.to(asked) if isinstance(reply, Completion) else reply
        self.send_response(reply.status)
        for name, value in {"Content-Type": "application/json", **reply.headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(reply.body.encode())

    def log_message(self, *_):
        pass
