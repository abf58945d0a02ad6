"""Failures that a user can fix. Each message is one sentence with the cause and the fix."""


class ElmodError(Exception):
    """Shown without a traceback."""


class NotBuilt(ElmodError):
    """An input of a stage is missing or out of date."""


class BadFile(ElmodError):
    """One input file cannot be read. The work on other files goes on."""


def missing_extra(extra: str, purpose: str) -> ElmodError:
    return ElmodError(f"{purpose} needs an extra; in ELMOD's folder, run `pip install '.[{extra}]'`.")
