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
# The first words of each job's own prompt.
JOBS = {
    "label": "You label one trial",
    "notes": "This is one part of the evidence",
    "report": "Write this policy's report",
    "repair": "The claims under `rejected`",
}


@dataclass
class Raw:
    status: int
    body: str
    headers: dict = field(default_factory=dict)


def completion(content, finish_reason="stop", **message):
    choice = {"message": {"content": content, **message}, "finish_reason": finish_reason}
    usage = {"prompt_tokens": 100, "completion_tokens": 20}
    return Raw(200, json.dumps({"choices": [choice], "usage": usage}))


def failure(status, code, message="no", **headers):
    return Raw(status, json.dumps({"error": {"code": code, "message": message}}), headers)


def claim(text, *sessions, quote=None, section="strengths", comparison=None):
    citations = [{"session": session, "quote": quote} for session in sessions]
    return {"section": section, "text": text, "citations": citations, "comparison": comparison}


class Asked:
    def __init__(self, body, headers):
        self.body, self.headers = body, headers
        self.rules, content = (message["content"] for message in body["messages"])
        parts = [{"text": content}] if isinstance(content, str) else content
        self.data = json.loads(parts[0]["text"])
        self.pictures = [part["image_url"]["url"] for part in parts[1:]]
        (self.job,) = (job for job, words in JOBS.items() if words in self.rules)

    @property
    def citable(self):
        return [each for item in self.data["evidence"] for each in item.get("citations", [item])]


def honest(asked):
    if asked.job == "label":
        return SCENE | {"category": "Pick and Place"}
    if asked.job == "repair":
        return {"claims": []}
    first, last = asked.citable[0], asked.citable[-1]
    quote = first.get("quote") or first["feedback"].split()[0]
    return {
        "claims": [
            claim("It grasps firmly.", first["session"], quote=quote),
            claim("It moves with care.", last["session"], section="summary"),
        ]
    }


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
        if not isinstance(reply, Raw):
            reply = completion(json.dumps(reply))
        self.send_response(reply.status)
        for name, value in {"Content-Type": "application/json", **reply.headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(reply.body.encode())

    def log_message(self, *_):
        pass
