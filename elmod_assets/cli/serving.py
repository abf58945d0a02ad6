"""`elmod ui`: the servers of a home, started and stopped together."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

from typer import Option

from elmod_assets.cli import options as o
from elmod_assets.cli.terminal import say
from elmod_assets.errors import ElmodError

_HOST = "127.0.0.1"
_STOP_SECONDS = 20
_STATUS_SECONDS = 3  # for correcting what Dagster shows before it starts; its sensor does the rest
# The dagster-daemon command, which need not be on the PATH.
_DAEMON = """
from importlib.metadata import entry_points
entry_points(name="dagster-daemon")["dagster-daemon"].load()()
"""


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((_HOST, port)) == 0


def _stop(servers: list[subprocess.Popen[bytes]]) -> None:
    """Interrupts the servers, and kills them after a while.

    Each leads a process group, which holds its code server, its runs and their workers.
    """
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    for number in (signal.SIGINT, signal.SIGKILL):
        for server in servers:
            with suppress(ProcessLookupError):
                os.killpg(server.pid, number)
        for server in servers:
            with suppress(subprocess.TimeoutExpired):
                server.wait(_STOP_SECONDS)


def ui(
    port: Annotated[
        int, Option(min=1, max=65534, help="Dagster's port. The explorer takes the next one.")
    ] = 3000,
    dagster_url: Annotated[
        str | None, Option(metavar="URL", help="Where a browser reaches Dagster, behind a proxy.")
    ] = None,
    explorer_url: Annotated[
        str | None, Option(metavar="URL", help="Where a browser reaches the explorer, behind a proxy.")
    ] = None,
    home: o.HomeOption = None,
) -> None:
    """Starts Dagster's web server and daemon, and the explorer. Ctrl-C stops all."""
    from filelock import Timeout

    from elmod_assets.cli.runner import Runner
    from elmod_assets.lineage import address
    from elmod_assets.migration import migrate
    from elmod_assets.store.home import Home
    from elmod_assets.store.stage import Catalog

    addresses = address.Addresses(
        port=port,
        dagster=address.public_url(dagster_url, "--dagster-url"),
        explorer=address.public_url(explorer_url, "--explorer-url"),
    )
    found = Home.at(home)
    migrate(found)
    catalog = Catalog(found, found.recipe())
    if taken := next((number for number in (port, port + 1) if _is_listening(number)), None):
        raise ElmodError(f"Port {taken} is in use; stop what uses it, or choose another with --port.")
    found.create(found.draft())
    try:
        lock = found.lock("ui").acquire(timeout=0)
    except Timeout:
        raise ElmodError(
            f"`elmod ui` is running on {found.path} already; use that one, or stop it first."
        ) from None
    address.remember(found, addresses)
    Runner(catalog).show_plan(_STATUS_SECONDS)
    prefix = urlsplit(addresses.dagster or "").path
    location = ["-m", "elmod_assets.definitions", "-d", str(found.dagster)]
    commands = {
        "web server": ["-m", "dagster_webserver", "-h", _HOST, "-p", str(port), "-l", prefix, *location],
        "daemon": ["-c", _DAEMON, "run", *location],
        "explorer": ["-m", "elmod_assets.lineage.explorer", str(port + 1)],
    }
    environment = os.environ | {"ELMOD_HOME": str(found.path), "DAGSTER_HOME": str(found.dagster)}
    log = Path(found.dagster, "ui.log")
    servers: dict[str, subprocess.Popen[bytes]] = {}
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    with lock, log.open("wb") as output, suppress(KeyboardInterrupt):
        try:
            for name, command in commands.items():
                servers[name] = subprocess.Popen(
                    [sys.executable, *command],
                    env=environment,
                    stdout=output,
                    stderr=output,
                    cwd=found.dagster,
                    process_group=0,
                )
            announced = False
            while not (dead := [name for name, server in servers.items() if server.poll() is not None]):
                if not announced and _is_listening(port) and _is_listening(port + 1):
                    announced = True
                    say(f"Dagster:  {address.dagster_url(found)}/asset-groups")
                    say(f"Explorer: {address.explorer_url(found)}\nCtrl-C stops both.")
                time.sleep(0.2)
            raise ElmodError(f"The {dead[0]} has stopped; {log} says why.")
        finally:
            _stop(list(servers.values()))
