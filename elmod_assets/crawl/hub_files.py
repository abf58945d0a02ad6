"""Listing and reading hf:// locations, with a sentence for each way in which the hub refuses.

huggingface_hub sends HF_TOKEN, or the token of `hf auth login`, and asks the server at HF_ENDPOINT.
"""

import io
import logging
import re
import time
from collections.abc import Callable
from typing import Any, BinaryIO

from huggingface_hub import HfFileSystem, constants, errors

from elmod_assets.errors import BadFile, ElmodError, NotFound

_RATE_LIMITED = 429
_RATE_LIMIT_WAITS = 3
_WINDOW_SECONDS = 300  # over which the hub counts requests
_SECONDS_TO_RESET = re.compile(r"\bt\s*=\s*(\d+)")  # as in `RateLimit: "api";r=0;t=55`


def _response_to(error: BaseException) -> Any:
    """Returns the hub's response, if there was one. The file system wraps some in FileNotFoundError."""
    return getattr(error, "response", None) or getattr(error.__cause__, "response", None)


def _seconds_to_wait(response: Any) -> int:
    if found := _SECONDS_TO_RESET.search(response.headers.get("RateLimit", "")):
        return min(int(found[1]), _WINDOW_SECONDS)
    retry_after = response.headers.get("Retry-After", "")
    return min(int(retry_after), _WINDOW_SECONDS) if retry_after.isdecimal() else _WINDOW_SECONDS


def _explained(error: Exception, location: str) -> ElmodError:
    """Returns BadFile if only this file is affected. Any other error would recur with each file."""
    response = _response_to(error)
    status = response.status_code if response else None
    said = response.headers.get("X-Error-Message", "").rstrip(".") if response else ""
    match error.__cause__ if isinstance(error, FileNotFoundError) else error:
        case errors.GatedRepoError():
            page = "/".join([constants.ENDPOINT, *re.split("[/@]", location.removeprefix("hf://"))[:3]])
            fix = "set HF_TOKEN to a token of that account"
            return ElmodError(f"{location} is gated; accept its terms at {page}, and {fix}.")
        case errors.RepositoryNotFoundError() | errors.HFValidationError() | errors.HfUriError():
            return ElmodError(
                f"{location} is in no repository that the hub shows; write it as "
                "hf://datasets/OWNER/NAME/PATH, and set HF_TOKEN if it is private."
            )
        case errors.RevisionNotFoundError():
            return ElmodError(f"{location} names a revision that the hub lacks; check what follows the @.")
        case errors.OfflineModeIsEnabled():
            return ElmodError(f"{location} is on the hub, but HF_HUB_OFFLINE is set; unset it.")
    if status == _RATE_LIMITED:
        return ElmodError(
            f"The hub's rate limit keeps refusing {location}; run again later or with fewer --workers, "
            "and set HF_TOKEN, which has a higher limit."
        )
    if status in (401, 403):
        return ElmodError(f"The hub refuses {location} ({said or f'HTTP {status}'}); check HF_TOKEN.")
    if status == 404 or isinstance(error, FileNotFoundError):
        return NotFound("is not in its repository on the hub")
    cause = f"HTTP {status}" if status else str(error).strip().partition("\n")[0] or type(error).__name__
    return BadFile(f"could not be fetched from {constants.ENDPOINT} ({cause})")


def ask_hub[T](request: Callable[[], T], location: str) -> T:
    """Returns what the request returns. It waits out the rate limit, as the library does only for some."""
    if "/" not in location.removeprefix("hf://").strip("/"):  # the library raises a bare ValueError for it
        raise _explained(errors.HFValidationError(), location)
    waits = 0
    while True:
        try:
            return request()
        except Exception as error:  # the HTTP client's errors have no base in common with the hub's
            response = _response_to(error)
            if not response or response.status_code != _RATE_LIMITED or waits == _RATE_LIMIT_WAITS:
                raise _explained(error, location) from None
        seconds = _seconds_to_wait(response)
        logging.getLogger(__name__).warning("The hub's rate limit is reached; waiting %d s.", seconds)
        time.sleep(seconds)
        waits += 1


class _HubFile(io.RawIOBase):
    """A gated file opens, and is refused only when it is read. Its reader would take that for damage."""

    def __init__(self, location: str) -> None:
        self._location = location
        self._file = ask_hub(lambda: HfFileSystem().open(location, "rb"), location)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return ask_hub(lambda: self._file.readinto(buffer), self._location)

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return self._file.seek(offset, whence)


def open_hub_file(location: str) -> BinaryIO:
    return io.BufferedReader(_HubFile(location))
