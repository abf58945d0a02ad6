import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest
from cluster import RAY, island
from faults import RUN, fresh_home, outcome, write_crawls
from support import (
    ELMOD,
    build,
    elmod,
    family,
    free_port,
    kill_family,
    make_home,
    program,
    prose,
    wait_for,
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


def test_two_ray_nodes_and_a_bucket_give_the_same_though_a_worker_and_a_node_are_killed(
    place, crawls, expected, tmp_path
):
    home = fresh_home(tmp_path / "home", crawls)
    place.s3()
    nodes = [place.ray_node(number, home) for number in (2, 3)]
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
