"""A network with nothing but loopback, and an S3 server and a Ray cluster inside it.

Ray listens on every interface and asks cloud metadata addresses, so it runs nowhere else.
"""

import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from support import ROOT, cannot, kill_family, program, wait_for

RAY = "127.0.0.2:6379"
_ENVIRONMENT = {
    "AWS_ENDPOINT_URL": "http://127.0.0.1:8333",
    "AWS_ACCESS_KEY_ID": "test",
    "AWS_SECRET_ACCESS_KEY": "only-for-tests",
    "AWS_EC2_METADATA_DISABLED": "true",
    "RAY_AUTH_TOKEN": "only-for-tests",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_health_check_period_ms": "300",
    "PYTHONPATH": f"{ROOT}:{ROOT}/tests:{ROOT}/tests/data/crashing",
}
_MAKE_BUCKET = (
    "import s3fs; s3fs.S3FileSystem().makedirs('bucket', exist_ok=True); "
    "s3fs.S3FileSystem().pipe('bucket/up', b'1')"
)


class Island:
    def __init__(self, folder, stack):
        self.folder, self._stack, self.prefix = folder, stack, []
        (folder / "ray_bootstrap_config.yaml").write_text("{}")
        self.environment = {k: v for k, v in os.environ.items() if "proxy" not in k.lower()} | _ENVIRONMENT
        own = [program("unshare"), "--map-root-user", "--net", "--mount"]
        if subprocess.run([*own, program("ip"), "link", "set", "lo", "up"]).returncode:
            cannot("this system allows no network namespace")
        holder = self.start(
            *own, "sh", "-c", "ip link set lo up && echo && exec sleep infinity", stdout=subprocess.PIPE
        )
        holder.stdout.readline()
        self.prefix = [
            "nsenter",
            f"--target={holder.pid}",
            "--user",
            "--net",
            "--mount",
            "--preserve-credentials",
            "--wd=/",
        ]

    def start(self, *command, env=None, **options):
        log = self._stack.enter_context((self.folder / "log").open("a"))
        options = {
            "stdout": log,
            "stderr": log,
            "env": self.environment | (env or {}),
            "text": True,
        } | options
        process = self._stack.enter_context(subprocess.Popen([*self.prefix, *map(str, command)], **options))
        self._stack.callback(lambda: process.poll() is None and kill_family(process.pid))
        return process

    def run(self, *command, status=0, env=None):
        command = [*self.prefix, *map(str, command)]
        done = subprocess.run(
            command, capture_output=True, text=True, env=self.environment | (env or {}), timeout=400
        )
        assert status is None or done.returncode == status, done.stdout + done.stderr
        return done

    def s3(self):
        (data := self.folder / "s3").mkdir(exist_ok=True)
        options = "-ip=127.0.0.1 -master.telemetry=false -admin.ui=false -webdav=false".split()
        server = self.start(program("weed"), "mini", f"-dir={data}", *options)
        wait_for(lambda: not self.run(sys.executable, "-c", _MAKE_BUCKET, status=None).returncode, 90)
        return server

    def ray_node(self, number, hidden):
        """It has a cache of its own and cannot see the folder `hidden`, as on another machine."""
        temporary = self._stack.enter_context(tempfile.TemporaryDirectory())  # a socket's path must be short
        head = ["--head", "--num-gpus=1", "--include-dashboard=false", f"--temp-dir={temporary}"]
        command = [
            *("unshare", "--mount", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', hidden),
            *(
                Path(sys.executable).with_name("ray"),
                "start",
                "--block",
                "--num-cpus=1",
                '--resources={"TPU":0}',
            ),
            *(f"--node-ip-address=127.0.0.{number}", "--object-store-memory=100000000"),
            *(head if number == 2 else [f"--address={RAY}"]),
        ]
        own = {"HOME": str(self.folder), "XDG_CACHE_HOME": f"{temporary}/cache", "PYTHONUNBUFFERED": "1"}
        node = self.start(*command, env=own, stdout=subprocess.PIPE)
        assert any("--block" in line for line in node.stdout), (self.folder / "log").read_text()
        return node


@contextmanager
def island(folder):
    folder.mkdir()
    with ExitStack() as stack:
        yield Island(folder, stack)
