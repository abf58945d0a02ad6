"""Presidio's checks of account, card and insurance numbers.

Importing Presidio loads torch and Transformers if they are installed, which takes 800 MB and seconds. These
checks need neither, so they run in a subprocess that cannot import them, in 120 MB.
"""

import sys
from functools import cache
from typing import Any

from elmod_assets.store.subprocess_calls import subprocess_for


def is_confirmed(recognizer: str, number: str) -> bool:
    """Returns whether Presidio's recognizer of that name takes the number for valid."""
    return subprocess_for(__name__).call(_validate, recognizer, number)


def _validate(recognizer: str, number: str) -> bool:
    return bool(_recognizer(recognizer).validate_result(number))


@cache
def _recognizer(name: str) -> Any:
    sys.modules.update(torch=None, transformers=None)  # type: ignore[call-overload]
    from presidio_analyzer import predefined_recognizers

    return getattr(predefined_recognizers, name)()
