"""Failures that a user can fix. Each message is one sentence with the cause and the fix."""

import errno
import re
from collections.abc import Iterator
from contextlib import contextmanager

_FULL = re.compile("No space left on device|database or disk is full|disk I/O error")  # two are SQLite's


class ElmodError(Exception):
    """Shown without a traceback."""


class NotBuilt(ElmodError):
    """An input of a stage is missing or out of date."""


class BadRequest(ElmodError):
    """The address of one of the explorer's pages, or a form on it, cannot be understood."""


class BadFile(ElmodError):
    """One input file cannot be read. The work on other files goes on."""


class NotFound(BadFile):
    """There is no such file, on the disk or on the server."""


def missing_extra(extra: str, purpose: str) -> ElmodError:
    return ElmodError(f"{purpose} needs an extra; in ELMOD's folder, run `pip install '.[{extra}]'`.")


@contextmanager
def store_errors() -> Iterator[None]:
    """Turns a full disk, and a bucket or database that fails, into sentences."""
    try:
        yield
    except Exception as error:
        again = "run again, which keeps the finished shards"
        if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT) or _FULL.search(str(error)):
            raise ElmodError(
                f"The disk is full or failing; free some space, for example with `elmod gc`, and {again}."
            ) from None
        packages = {type(cause).__module__.partition(".")[0] for cause in (error, error.__cause__)}
        if packages & {"botocore", "aiobotocore", "aiohttp"}:
            raise ElmodError(
                f"The bucket cannot be used ({str(error).rstrip('.')}); check the server and the AWS_ "
                f"variables, and {again}."
            ) from None
        if packages & {"psycopg2", "dagster_postgres"}:
            cause = str(error.__cause__ or error).strip().partition("\n")[0]
            raise ElmodError(
                f"Postgres cannot be used ({cause}); check the server and its URL, and {again}."
            ) from None
        raise
