"""A user's Python function. Its source travels with it, so a worker needs no access to the file."""

import importlib.util
import re
import sys
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, Self

from elmod_assets.errors import ElmodError, NotBuilt
from elmod_assets.store.files import fingerprint

# A short name in quotes, all from any other quote on, an address, or a long number.
_QUOTED = re.compile(r"""(['"])\w{1,40}\1|(?<!\w)b?['"].*|\S+@\S+|\d[\d ]{4,}\d""")


@dataclass(frozen=True)
class Function:
    setting: str  # the recipe's setting that names the function
    path: str
    package: str  # for its relative imports
    source: bytes
    name: str

    @classmethod
    def read(cls, call: str, setting: str) -> Self:
        """Reads the source of FILE.py:FUNCTION or MODULE:FUNCTION.

        If it cannot be read this raises `NotBuilt`, so that nothing made with it counts as up to date.
        """
        path, _, name = call.rpartition(":")
        package = ""
        try:
            if not path.lower().endswith(".py"):
                spec = importlib.util.find_spec(path)
                if not (spec and spec.origin and spec.origin.endswith(".py")):
                    raise ImportError("it is no Python module that is installed here")
                path, package = spec.origin, spec.parent or ""
            return cls(setting, path, package, Path(path).read_bytes(), name)
        except (OSError, ImportError) as error:
            cause = getattr(error, "strerror", error)
            raise NotBuilt(f"{path} cannot be read ({cause}); fix that, or change {setting}.") from None

    @property
    def identity(self) -> str:
        """A hash of its source, which stays when the file moves or is checked out with other line ends."""
        return fingerprint(self.source.replace(b"\r\n", b"\n").hex(), self.name)

    def load(self) -> Callable[..., Any]:
        try:
            module = _module(self.path, self.package, self.source)
        except (Exception, SystemExit) as error:
            raise self.failure(error, "while its file was loaded") from None
        function = getattr(module, self.name, None)
        if not callable(function):
            raise ElmodError(f"{self.path} has no function {self.name}; add it, or change {self.setting}.")
        return function

    def failure(self, error: BaseException, when: str) -> ElmodError:
        """Returns the error to show for one that the function raised, with the line of the user's file."""
        lines = [
            frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == self.path
        ]
        if isinstance(error, SyntaxError) and error.filename == self.path:
            lines.append(error.lineno)
        first_line = str(error).strip().partition("\n")[0][:200]
        cause = _QUOTED.sub(self._redacted, first_line).rstrip(".")
        return self.fault(f"raised {type(error).__name__} ({cause}) {when}", lines[-1] if lines else None)

    def _redacted(self, quoted: re.Match[str]) -> str:
        """Hides what an error quotes, unless it is from the source.

        It may be from a document, and errors go to logs that no takedown reaches.
        """
        return quoted[0] if quoted[0].strip("'\"").encode() in self.source else "…"

    def fault(self, what: str, line: int | None = None) -> ElmodError:
        """Returns an error that says what the function did wrong at a line, by default at its `def`."""
        if line is None:
            rows = enumerate(self.source.splitlines(), 1)
            line = next((n for n, row in rows if f"def {self.name}(".encode() in row), 1)
        return ElmodError(
            f"{self.setting}: {self.name} in {self.path}, line {line}, {what}; fix it and run again."
        )


@cache
def _module(path: str, package: str, source: bytes) -> ModuleType:
    """Runs the user's file, once in each process, so that a model which the file loads is loaded once."""
    module = ModuleType(f"elmod_own_{fingerprint(path, source.hex())}")
    module.__file__, module.__package__ = path, package
    sys.modules[module.__name__] = module  # dataclasses look their module up there
    exec(compile(source, path, "exec"), module.__dict__)
    return module
