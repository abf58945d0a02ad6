"""wllama, which is llama.cpp in WebAssembly. npm fetches it once, and none of it is run on this machine."""

import base64
import hashlib
import shutil
import subprocess
import tarfile
import tempfile
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from platformdirs import user_cache_path

from elmod_assets.errors import ElmodError
from elmod_assets.store.files import publishing

VERSION = "3.13.0"


@dataclass(frozen=True)
class Package:
    name: str
    sha512: str  # as `npm view NAME@VERSION dist.integrity` gives it
    files: dict[str, str]  # a path in the package -> its name in the export

    @property
    def spec(self) -> str:
        return f"@wllama/{self.name}@{VERSION}"

    @property
    def archive(self) -> Path:
        """Its file in the cache, under the name that `npm pack` gives it."""
        return user_cache_path("elmod") / "npm" / f"wllama-{self.name}-{VERSION}.tgz"

    def matches(self, path: Path) -> bool:
        """Returns whether the file is there and has the package's checksum."""
        if not path.is_file():
            return False
        return base64.b64encode(hashlib.sha512(path.read_bytes()).digest()).decode() == self.sha512


PACKAGES = (
    Package(
        "wllama",
        "ZvoRdQAn+E+18EvQ9qS036gudiI9rbZRBJgG/qNICPPwrA0Y6SMMdbziz/j7K/0WxcbJlhaRraVIYsnEy732NA==",
        {"esm/index.js": "wllama.js", "esm/wasm/wllama.wasm": "wllama.wasm", "LICENCE": "wllama-licence.txt"},
    ),
    # For browsers without JSPI or 64-bit memory, such as Safari. wllama would take it from a CDN.
    Package(
        "wllama-compat",
        "MSWwyzVXpwkstvIGzOsQ9jlRm8kY5S5J0Gdw4E6M9mXqhgO/5tj+YNfxSoqN1GvsAOwui95JPtwX3hO6VZkbzg==",
        {"wasm/wllama.js": "wllama-compat.js", "wasm/wllama.wasm": "wllama-compat.wasm"},
    ),
)


def missing() -> list[Package]:
    """Returns the packages that the cache lacks, or holds in a damaged copy."""
    return [package for package in PACKAGES if not package.matches(package.archive)]


def _fetch(package: Package) -> None:
    by_hand = f"put the file from `npm pack {package.spec}` into {package.archive.parent}"
    npm = shutil.which("npm")
    if not npm:
        raise ElmodError(f"The web export fetches wllama with npm; install Node.js, or {by_hand}.")
    with tempfile.TemporaryDirectory() as folder:
        command = [npm, "pack", package.spec, "--ignore-scripts", "--no-update-notifier", "--loglevel=error"]
        done = subprocess.run(
            command, cwd=folder, capture_output=True, errors="replace", stdin=subprocess.DEVNULL
        )
        if done.returncode:
            cause = done.stderr.strip().partition("\n")[0]
            raise ElmodError(f"npm cannot fetch {package.spec} ({cause}); check its settings, or {by_hand}.")
        packed = Path(folder, package.archive.name)
        if not package.matches(packed):
            raise ElmodError(
                f"What npm fetched as {package.spec} has the wrong checksum; check `npm config get registry`."
            )
        with publishing(package.archive) as file:
            file.write(packed.read_bytes())


def fetch() -> None:
    for package in missing():
        _fetch(package)


def unpack(folder: Path) -> None:
    fetch()
    for package in PACKAGES:
        with tarfile.open(package.archive) as archive:
            for inner, name in package.files.items():
                member = archive.extractfile(f"package/{inner}")
                assert member
                (folder / name).write_bytes(member.read())
    # wllama is a build of llama.cpp, whose licence it lacks. `gguf` is llama.cpp's own Python package.
    licence = next(file for file in metadata.files("gguf") or () if file.name == "LICENSE")
    (folder / "llama-cpp-licence.txt").write_bytes(licence.read_binary())
