"""Where a home's two web pages listen, so that each can link to the other."""

from elmod_assets.store.files import read_json, write_json
from elmod_assets.store.home import Home

_DEFAULT_PORT = 3000  # Dagster's; the explorer takes the next one


def _port(home: Home) -> int:
    path = home.path / "ui.json"
    return read_json(path)["port"] if path.exists() else _DEFAULT_PORT


def dagster_url(home: Home) -> str:
    return f"http://127.0.0.1:{_port(home)}"


def explorer_url(home: Home) -> str:
    return f"http://127.0.0.1:{_port(home) + 1}"


def remember_port(home: Home, port: int) -> None:
    write_json(home.path / "ui.json", {"port": port})
