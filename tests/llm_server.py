"""A chat server on loopback, for injecting faults and for replies that a test can predict."""

import json
import time
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler

from support import serving


@dataclass
class Log:
    url: str = ""
    requests: list = field(default_factory=list)
    answered: list = field(default_factory=list)  # the start and end of each


@contextmanager
def llm_server(answer):
    """`answer` gets a request's body.

    It returns text, text and a finish reason, a status, raw bytes, or a status and raw bytes.
    """
    log = Log()

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            log.requests.append(body | {"key": self.headers["Authorization"]})
            started, reply = time.monotonic(), answer(body)
            status, content = (reply, b"{}") if isinstance(reply, int) else (200, reply)
            if isinstance(reply, tuple) and isinstance(reply[0], int):
                status, content = reply
            if not isinstance(content, bytes):
                text, finish = (content, "stop") if isinstance(content, str) else content
                choice = {"message": {"role": "assistant", "content": text}, "finish_reason": finish}
                content = json.dumps(
                    {"choices": [choice], "usage": {"prompt_tokens": 300, "completion_tokens": 100}}
                ).encode()
            log.answered.append((started, time.monotonic()))
            self.send_response(status)
            for name, value in {
                "Content-Type": "application/json",
                "Content-Length": len(content),
                "retry-after-ms": 5,
            }.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(content)

        def log_message(self, *_):
            pass

    with serving(Handler) as url:
        log.url = f"{url}/v1"
        yield log
