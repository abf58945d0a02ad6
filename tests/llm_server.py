"""A chat server on loopback, for injecting faults and for replies that a test can predict."""

import json
import sys
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from http.server import BaseHTTPRequestHandler
from pathlib import Path

from support import prose, serving, wait_for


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


def rewrite(body):
    return prose(json.dumps(body["messages"]))


def main(folder):
    """Runs two servers, for a test that cannot reach into their network.

    Each lists its requests' first words in a file. Those that begin with "wartend" wait for the file `go`.
    """

    def answer(number, body):
        name = body["messages"][-1]["content"].split()[0]
        with (folder / f"{number}.log").open("a") as log:
            log.write(f"{name}\n")
        if name.startswith("wartend"):
            wait_for((folder / "go").exists)
        return rewrite(body)

    with llm_server(partial(answer, 1)) as first, llm_server(partial(answer, 2)) as second:
        print(first.url, second.url, flush=True)
        threading.Event().wait()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
