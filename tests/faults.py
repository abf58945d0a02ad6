"""Two crawls to build under faults, and what must come out whatever happens.

`python tests/faults.py N` kills N commands with SIGKILL, and compares each rerun with an undisturbed one.
"""

import hashlib
import random
import shutil
import signal
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

from support import (
    ELMOD,
    NO_LLM,
    ROOT,
    elmod,
    kill_family,
    make_home,
    prose,
    sql,
    traces_of,
    write_jsonl,
    write_warc,
)

from elmod_assets.store.home import Home
from elmod_assets.store.stage import Catalog
from elmod_assets.tokens.mix import MIX, stream_of

RUN = ("run", "--until", "mixed_token_stream")
FORGET = ("forget", "0a.example", "--yes")
EXPORT = ("export", "corpus", "--format", "jsonl", "--to", "out")


def write_crawls(folder, files=6, rows=300):
    """With exact copies, near copies and shared passages, within each crawl and across both."""

    def texts(name, count):
        chance = random.Random(name)
        for number in range(count):
            own, common = prose(f"{name}/{number}"), prose(chance.randrange(200), 160)
            yield (
                f"http://{name}.example/{number}",
                chance.choice([own, own, common, f"Ja. {common}", f"{own}\n{common}"]),
            )

    for crawl in "ab":
        for number in range(files):
            write_warc(folder / crawl / f"{number}.warc.gz", dict(texts(f"{crawl}{number}", 60)))
            write_jsonl(folder / crawl / f"{number}.jsonl", dict(texts(f"{number}{crawl}", rows)))
    return {crawl: [folder / crawl] for crawl in "ab"}


def fresh_home(path, crawls):
    return make_home(
        path, NO_LLM, {"dedup": {"memory_mb": 16}, "mix": {"min_score": 0}}, crawls=crawls
    ).home.path


def outcome(path):
    """A hash of every verdict, the corpus and the token stream."""
    catalog = Catalog(home := Home.at(path), home.recipe())
    rows = [sql(catalog, f"FROM {view} ORDER BY doc_id") for view in ("documents", "corpus")]
    tokens = stream_of(mix := catalog.need(MIX), home).read(0, mix.facts["tokens"])
    return (
        f"{len(rows[1])} documents, {len(tokens)} tokens, "
        f"{hashlib.sha1(repr(rows).encode() + tokens.data).hexdigest()}"
    )


def receipts(home):
    paths = (path for path in home.glob("store/*/*/[!.]*.json") if path.parent.name != "manifests")
    return {path: path.stat().st_mtime_ns for path in paths if path.parts[-3] != "raw_snapshot"}


def kill(make, command, moment, begun=lambda home: True):
    """Returns the home. The clock starts once the command has `begun`. One that ends first is redone."""
    while True:
        home = make()
        quiet = {"stderr": subprocess.DEVNULL, "stdout": subprocess.DEVNULL}
        with subprocess.Popen([ELMOD, *command, "--home", home], cwd=home.parent, **quiet) as run:
            while run.poll() is None and not begun(home):
                time.sleep(0.002)
            time.sleep(moment)
            kill_family(run.pid)
        if run.returncode == -signal.SIGKILL:
            return home
        moment *= 0.6


def kill_a_run(folder, crawls, moment):
    return kill(lambda: fresh_home(Path(tempfile.mkdtemp(dir=folder)), crawls), RUN, moment)


def format_1_home(folder):
    with tarfile.open(ROOT / "tests" / "data" / "home-version-1.tar.xz") as archive:
        archive.extractall(folder := Path(tempfile.mkdtemp(dir=folder)), filter="data")
    return folder / "home"


def exported(home):
    if not (home.parent / "out").exists():
        elmod(home, *EXPORT, cwd=home.parent)
    assert sorted(path.name for path in home.parent.iterdir()) == ["home", "out"]
    return [path.read_bytes() for path in sorted((home.parent / "out").iterdir())]


def forgotten(home):
    elmod(home, *RUN)
    assert traces_of(Home.at(home), prose("0a/1")[:60]) == []
    return outcome(home)


def migrated(home):
    assert "Everything is up to date." in elmod(home, "run", "--until", "evaluation", "--verify").stdout
    return outcome(home)


def survive_other_kills(folder, crawls, kills):
    """In the first second of a new home and of its database, and in a takedown, an export and a migration."""
    elmod(built := fresh_home(folder / "built", crawls), *RUN)

    def new():
        return Path(tempfile.mkdtemp(dir=folder)) / "home"

    def copy():
        return shutil.copytree(built, new())

    def run_again(home):
        elmod(home, *first)
        return sql(make_home(home), "FROM corpus ORDER BY doc_id")

    def has(pattern):
        return lambda home: any(home.glob(pattern))

    first = ("run", crawls["a"][0], "--recipe", "demo", "--until", "exclusions")
    cases = [
        ("a new home", new, first, Path.exists, 1, run_again),
        ("its database", new, first, has("dagster/history"), 0.5, run_again),
        ("forget", copy, FORGET, has("backup/takedowns.json"), 2, forgotten),
        ("export", copy, EXPORT, has("../.out.unfinished"), 0.3, exported),
        ("migration", lambda: format_1_home(folder), ("plan",), has("backup/elmod.json"), 1, migrated),
    ]
    chance = random.Random(0)
    for name, make, command, begun, seconds, result in cases:
        elmod(calm := make(), *command, cwd=calm.parent)
        expected = result(calm)
        for number in range(kills):
            assert (
                result(kill(make, command, (number + chance.random()) / kills * seconds, begun)) == expected
            )
            print(f"{name} {number + 1}: the same result", flush=True)


def survive_kills(folder, crawls, kills):
    started = time.monotonic()
    elmod(home := fresh_home(folder / "calm", crawls), *RUN)
    seconds, expected, chance = time.monotonic() - started, outcome(home), random.Random(0)
    for number in range(kills):
        before = receipts(home := kill_a_run(folder, crawls, (number + chance.random()) / kills * seconds))
        elmod(home, *RUN)
        assert outcome(home) == expected
        assert before.items() <= receipts(home).items()
        print(f"{number + 1}: the same result, with {len(before)} shards kept", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        inputs, each = write_crawls(Path(name), files=3, rows=100), int(sys.argv[1]) // 8
        survive_other_kills(Path(name), inputs, each)
        survive_kills(Path(name), inputs, int(sys.argv[1]) - 5 * each)
