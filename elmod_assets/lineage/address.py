"""Where a home's explorer listens, so that metadata can link to it."""

from elmod_assets.store.files import read_json, write_json
from elmod_assets.store.home import Home

UI_PORT = 3000  # Dagster's; the explorer takes the next one


def explorer_url(home: Home) -> str:
    path = home.path / "ui.json"
    return f"http://127.0.0.1:{read_json(path)['explorer_port'] if path.exists() else UI_PORT + 1}"


def remember_explorer(home: Home, port: int) -> None:
    write_json(home.path / "ui.json", {"explorer_port": port})
