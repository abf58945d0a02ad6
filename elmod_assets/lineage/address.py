"""Where a browser reaches a home's two web pages, so that each can link to the other."""

from urllib.parse import urlsplit

from pydantic import BaseModel

from elmod_assets.errors import ElmodError
from elmod_assets.store.home import Home

_FILE = "ui.json"


class Addresses(BaseModel):
    port: int = 3000  # Dagster's; the explorer takes the next one
    dagster: str | None = None  # behind a proxy
    explorer: str | None = None


def public_url(given: str | None, option: str) -> str | None:
    """Checks the URL that an option has given, and returns it without a slash at its end."""
    if given is None:
        return None
    given = given.strip()
    try:
        parts = urlsplit(given)
        is_plain = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_plain = False
    if not is_plain or any(mark in given for mark in "@?#()<> "):
        raise ElmodError(f"{option} must be an address such as https://example.org/elmod, but is {given}.")
    return given.rstrip("/")


def dagster_url(home: Home) -> str:
    addresses = home.read(_FILE, Addresses)
    return addresses.dagster or f"http://127.0.0.1:{addresses.port}"


def explorer_url(home: Home) -> str:
    addresses = home.read(_FILE, Addresses)
    return addresses.explorer or f"http://127.0.0.1:{addresses.port + 1}"


def remember(home: Home, addresses: Addresses) -> None:
    home.write(_FILE, addresses)
