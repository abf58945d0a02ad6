"""Two crawls to build under faults, and what must come out whatever happens.

`python tests/faults.py N` kills N runs with SIGKILL, and compares each rerun with an undisturbed run.
"""

import hashlib
import random
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from support import ELMOD, NO_LLM, elmod, kill_family, make_home, prose, sql, write_jsonl, write_warc

from elmod_assets.store.home import Home
from elmod_assets.store.stage import Catalog
from elmod_assets.tokens.mix import MIX, stream_of

RUN = ("run", "--until", "mixed_token_stream")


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


def kill_a_run(folder, crawls, moment):
    """Returns its home. A run that has ended before the moment does not count."""
    while True:
        home = fresh_home(Path(tempfile.mkdtemp(dir=folder)), crawls)
        quiet = {"stderr": subprocess.DEVNULL, "stdout": subprocess.DEVNULL}
        with subprocess.Popen([ELMOD, *RUN, "--home", home], **quiet) as run:
            time.sleep(moment)
            kill_family(run.pid)
        if run.returncode == -signal.SIGKILL:
            return home
        moment *= 0.8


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
        survive_kills(Path(name), write_crawls(Path(name), files=3, rows=100), int(sys.argv[1]))
