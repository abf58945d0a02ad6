import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pytest
from cluster import RAY, island
from faults import RUN, fresh_home, outcome, write_crawls
from llm_server import llm_server, rewrite
from support import (
    ELMOD,
    NO_LLM,
    REPHRASE_ALL,
    ROOT,
    build,
    elmod,
    family,
    free_port,
    kill_family,
    make_home,
    program,
    prose,
    sql,
    wait_for,
    write_jsonl,
    write_warc,
)

# The head node claims to have one.
ASK_FOR_A_GPU = f"""
import os
from elmod_assets.store.pool import Pool
print(*Pool(ray="{RAY}", wants_gpu=True).run([lambda: os.environ["CUDA_VISIBLE_DEVICES"]]))
"""
IS_IN_A_TASK = """
import ray
def f(documents):
    return [bool(ray.get_runtime_context().get_task_id())] * len(documents)
"""
OLD_VERSIONS = """
import sys, s3fs
call = s3fs.S3FileSystem().call_s3
if sys.argv[1:]:
    call("put_bucket_versioning", Bucket="bucket", VersioningConfiguration={"Status": "Enabled"})
assert call("get_bucket_versioning", Bucket="bucket")["Status"] == "Enabled"
versions = call("list_object_versions", Bucket="bucket", Prefix="elmod/store/extracted_shards/")["Versions"]
print(sum(not version["IsLatest"] for version in versions))
"""


@pytest.fixture(scope="module")
def crawls(tmp_path_factory):
    return write_crawls(tmp_path_factory.mktemp("crawls"), files=3, rows=900)


@pytest.fixture(scope="module")
def expected(crawls, tmp_path_factory):
    home = fresh_home(tmp_path_factory.mktemp("local"), crawls)
    return outcome(build(make_home(home), "mixed_token_stream", workers=2).home.path)


@pytest.fixture
def place(tmp_path):
    with island(tmp_path / "island") as found:
        yield found


def outcome_in(place, home):
    return place.run(
        sys.executable, "-c", f"import faults; print(faults.outcome({str(home)!r}))"
    ).stdout.strip()


def start_run(place, home, until, **options):
    run = place.start(ELMOD, *RUN, "--home", home, stderr=subprocess.PIPE, **options)
    said = []
    assert any(said.append(line) or until in line for line in run.stderr), said
    return run


def busy_worker(node):
    for pid in family(node.pid):
        with suppress(OSError):
            if Path(f"/proc/{pid}/cmdline").read_bytes().startswith(b"ray::_call"):
                return pid
    return None


def rephrase_while_a_node_is_killed(place, node, home, folder):
    """Two tasks each have 8 slots and 30 documents. The servers answer 12 of those, and hold the next."""
    names = [f"{'wartend' if n % 30 >= 12 else 'zügig'}{n}" for n in range(60)]
    crawls = {"own": [write_jsonl(folder / "own.jsonl", {name: f"{name} {prose(name)}" for name in names})]}
    settings = NO_LLM | {"rephrase": REPHRASE_ALL, "llm": {"concurrency": 16}}
    query = "SELECT doc_id, style, text FROM rephrased WHERE kept ORDER BY doc_id"
    with llm_server(rewrite) as server:
        alone = make_home(folder / "alone", settings, {"llm": {"base_url": server.url}}, crawls=crawls)
        expected = sql(build(alone, "rephrased_corpus"), query)

    def asked():
        return [log.read_text("utf-8").split() for log in sorted(folder.glob("*.log"))]

    servers = place.start(sys.executable, ROOT / "tests" / "llm_server.py", folder, stdout=subprocess.PIPE)
    # A server at 127.0.0.1 would be asked from the home's machine. This is that address in another spelling.
    urls = servers.stdout.readline().replace("127.0.0.1", "127.1").split()
    make_home(home, settings, {"llm": {"base_url": urls}}, crawls=crawls)
    place.run(ELMOD, "deploy", "store=s3://bucket/rewrites", f"ray={RAY}", "--home", home)
    run = place.start(ELMOD, "run", "--until", "rephrased_corpus", "--home", home, stderr=subprocess.PIPE)
    wait_for(lambda: sum(map(len, asked())) == 2 * (12 + 8) or run.poll() is not None)
    in_flight = {name for log in asked() for name in log if name.startswith("wartend")}
    kill_family(node.pid)
    (folder / "go").touch()
    said = run.stderr.read()
    assert run.wait() == 0, said
    first, second = asked()
    again = Counter(first + second) - Counter(names)
    assert (len(in_flight), again.total(), len(first + second)) == (16, 8, 60 + 8)
    assert again.keys() <= in_flight
    assert min(len(first), len(second)) >= 8
    rows = json.loads(place.run(ELMOD, "sql", query, "--json", "--home", home).stdout)
    assert [tuple(row.values()) for row in rows] == expected
    assert len(expected) == 60
    assert not list(home.rglob("replies"))


def test_two_ray_nodes_and_a_bucket_give_the_same_though_a_worker_and_a_node_are_killed(
    place, crawls, expected, tmp_path
):
    homes = tmp_path / "homes"
    home = fresh_home(homes / "curating", crawls)
    place.s3()
    nodes = [place.ray_node(number, homes) for number in (2, 3)]
    place.run(ELMOD, "deploy", "store=s3://bucket/elmod", f"ray={RAY}", "--home", home)
    run = start_run(place, home, "extracted_shards a: started")
    os.kill(wait_for(lambda: busy_worker(nodes[0]), 60), signal.SIGKILL)
    assert any("filtered_shards b: started" in line for line in run.stderr)
    wait_for(lambda: busy_worker(nodes[1]), 60, 0.01)
    kill_family(nodes[1].pid)
    said = run.stderr.read()
    assert run.wait() == 0, said
    assert outcome_in(place, home) == expected
    assert not list(home.glob("*/extracted_shards/*/*.parquet"))

    warc = write_warc(
        tmp_path / "c.warc.gz", {f"http://c.example/{n}": prose(n) + " Absturz." * n for n in (0, 1)}
    )
    (tmp_path / "rules.py").write_text(IS_IN_A_TASK)
    own = f"signals.in_task={{call: '{tmp_path}/rules.py:f', max: 0}}"
    done = place.run(ELMOD, "run", warc, "--until", "filtered_shards", "--set", own, "--home", home)
    assert re.search(r"signals +1 +0 .* 1 in_task", done.stdout)
    assert re.search(r"extract +2 +1 .* 1 crashed_parser", done.stdout)
    assert place.run(sys.executable, "-c", ASK_FOR_A_GPU).stdout.split() == ["0"]
    rephrase_while_a_node_is_killed(place, place.ray_node(4, homes), homes / "rephrasing", tmp_path)


def test_a_bucket_that_goes_away_is_named_and_the_next_run_goes_on_to_a_model(
    place, crawls, expected, tmp_path
):
    def command(*arguments, **options):
        return place.run(ELMOD, *arguments, "--home", home, **options)

    home, server = fresh_home(tmp_path / "home", crawls), place.s3()
    command("deploy", "store=s3://bucket/elmod")
    run = start_run(place, home, "filtered_shards b: started", env={"AWS_MAX_ATTEMPTS": "1"})
    server.send_signal(signal.SIGKILL)
    said = run.stderr.read()
    assert (run.wait(), "Traceback" in said) == (1, False), said
    assert "The bucket cannot be used" in said
    place.s3()
    assert "extracted_shards a" not in command(*RUN).stderr
    assert outcome_in(place, home) == expected

    command("run", "--until", "annealed_checkpoint")
    shutil.rmtree(home / "copies")
    first = next(row for row in json.loads(command("trace", "--step", 2, "--json").stdout) if row["url"])
    assert json.loads(command("explain", first["url"], "--json").stdout)[0]["kept"]
    assert place.run(sys.executable, "-c", OLD_VERSIONS, "enable").stdout.strip() == "0"
    command("forget", first["url"], "--yes")
    assert place.run(sys.executable, "-c", OLD_VERSIONS).stdout.strip() == "0"
    assert (
        command("sql", f"SELECT text FROM extracted WHERE url = '{first['url']}'", "--json").stdout.count(
            '""'
        )
        == 1
    )
    command("run", "--until", "filtered_shards", "--set", "filters.document.min_words=60")
    assert ["filtered_shards" in command("gc").stdout for _ in range(2)] == [True, False]
    assert "damaged" not in command(*RUN, "--verify").stderr
    other = place.run(ELMOD, "deploy", "store=s3://bucket/elmod", "--home", tmp_path / "other", status=1)
    assert "another home" in other.stderr


def test_a_full_disk_is_named_and_loses_nothing(place, crawls, expected, tmp_path):
    (disk := tmp_path / "disk").mkdir()
    place.run("mount", "-t", "tmpfs", "-o", "size=5m", "none", disk)
    place.run("cp", "-r", fresh_home(tmp_path / "home", crawls), disk)
    said = place.run(ELMOD, *RUN, "--home", disk / "home", status=1).stderr
    assert said.splitlines()[-1].startswith("The disk is full"), said
    place.run("mount", "-o", "remount,size=200m", disk)
    assert "extracted_shards a" not in place.run(ELMOD, *RUN, "--home", disk / "home").stderr
    assert outcome_in(place, disk / "home") == expected


def test_a_built_home_does_not_move_to_an_empty_bucket_and_a_typo_is_named(place, sample):
    assert "did you mean ray?" in elmod(sample.home.path, "deploy", "rey=auto", status=1).stderr
    place.s3()
    done = place.run(ELMOD, "deploy", "store=s3://bucket/new", "--home", sample.home.path, status=1)
    assert "copy" in done.stderr
    assert not make_home(sample.home.path).home.deployment.store


def test_a_cluster_that_is_not_there_is_named(place, tmp_path):
    place.run(ELMOD, "deploy", f"ray={RAY}", "--home", tmp_path / "home")
    done = place.run(ELMOD, "run", "--home", tmp_path / "home", status=1, env={"HOME": str(place.folder)})
    assert f"The Ray cluster at {RAY} cannot be reached" in done.stderr


def test_runs_are_recorded_in_postgres_and_its_password_in_no_file(tmp_path):
    import psycopg2

    port, user = free_port(), {"user": "nobody"} if os.geteuid() == 0 else {}
    url = f"postgresql://elmod:sesame-42@127.0.0.1:{port}/postgres"
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o777)
        initdb = [program("initdb"), "-D", f"{folder}/data", "-U", "elmod", "-A", "trust", "--no-sync"]
        subprocess.run(initdb, check=True, capture_output=True, cwd=folder, **user)
        command = [program("postgres"), "-D", f"{folder}/data", "-h", "127.0.0.1", "-p", str(port), "-k", ""]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, cwd=folder, **user) as server:
            try:
                assert any("ready to accept" in line for line in server.stderr)
                elmod(tmp_path, "deploy", "postgres_env=ELMOD_DATABASE")
                run = ("run", "--until", "filtered_shards")
                assert "ELMOD_DATABASE is not set" in elmod(tmp_path, *run, status=1).stderr
                elmod(tmp_path, *run, env=os.environ | {"ELMOD_DATABASE": url})
                with psycopg2.connect(url).cursor() as cursor:
                    cursor.execute("SELECT DISTINCT status FROM runs")
                    assert cursor.fetchall() == [("SUCCESS",)]
            finally:
                server.send_signal(signal.SIGQUIT)
    assert not list(tmp_path.rglob("*.db"))
    assert not any(b"sesame-42" in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
