import json
import re
import shlex

import dagster as dg
import polars as pl
import pytest
from cluster import island
from support import (
    DATA,
    ELMOD,
    EVERYTHING,
    NO_LLM,
    ROOT,
    elmod,
    make_home,
    program,
    prose,
    sql,
    stored_files,
    write_jsonl,
    write_warc,
)

from elmod_assets.definitions import defs
from elmod_assets.graph import NODES
from elmod_assets.sample.pack import pages
from elmod_assets.store.home import Home


def run_count(home):
    return dg.DagsterInstance.from_config(str(home / "dagster")).get_runs_count()


def test_the_definitions_load_with_an_asset_for_each_node():
    dg.Definitions.validate_loadable(defs)
    assert {key.to_user_string() for key in defs.resolve_all_asset_keys()} == set(NODES)
    assert defs.resolve_sensor_def("training_sensor").default_status == dg.DefaultSensorStatus.STOPPED


def run_without_a_network(home, folder):
    """Hugging Face's libraries are not told of that, and must not try."""
    calls = ("-f", "--seccomp-bpf", "-qq", "-e", "trace=connect,sendto,sendmmsg", "-o", folder / "trace")
    with island(folder) as place:
        online = {"HF_HUB_OFFLINE": "0", "HF_DATASETS_OFFLINE": "0"}
        done = place.run(program("strace"), *calls, ELMOD, "run", "--home", home, env=online)
    assert [line for line in (folder / "trace").read_text().splitlines() if "AF_INET" in line] == []
    return done


def test_the_demo_builds_every_asset_and_then_nothing(tmp_path):
    home = tmp_path / "home"
    first = (run_without_a_network(home, tmp_path / "island") if EVERYTHING else elmod(home, "run")).stdout
    assert "model.pte" in first
    assert "Funnel of sample" in first
    assert re.search(r"passed 0 of \d rewrites .* set llm.model to a stronger model", first)
    instance = dg.DagsterInstance.from_config(str(home / "dagster"))
    assert {key.to_user_string() for key in instance.get_asset_keys()} == set(NODES)
    rows = json.loads(elmod(home, "sql", "FROM evaluations WHERE task = 'held_out_german'", "--json").stdout)
    bits = {row["checkpoint"]: row["value"] for row in rows}
    assert bits["annealed_checkpoint"] < bits["untrained"]
    before, runs = stored_files(Home(home)), run_count(home)
    assert "Everything is up to date." in elmod(home, "run").stdout
    assert (stored_files(Home(home)), run_count(home)) == (before, runs)
    assert len(list((home / "runs").iterdir())) == runs

    manual = (ROOT / "docs" / "debugging.md").read_text("utf-8")
    commands = [line for block in re.findall(r"```sh\n(.*?)```", manual, re.S) for line in block.splitlines()]
    assert len(commands) >= 8
    for command in commands:
        assert elmod(home, *shlex.split(command)[1:]).stdout.strip()
    assert not sql(make_home(home), "FROM corpus WHERE url LIKE '%tierwelt%'")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["nowhere.warc.gz"], "nowhere.warc.gz does not exist"),
        (["notes.warc"], "notes.warc is not a WARC file"),
        (["--set", "filters.document.min_wrods=3"], "did you mean filters.document.min_words?"),
        (["--recipe", "typo.yaml"], "There is no setting dedupe.bands"),
        (["--until", "tokeniser"], "did you mean tokenizer?"),
        (["--crawl", "CC-MAIN-2090-99", "--set", "crawl.data_url=."], "check the crawl's id"),
    ],
)
def test_a_mistake_gives_one_sentence_and_touches_no_home(tmp_path, sample, arguments, cause):
    (tmp_path / "notes.warc").write_text("Einkaufen: Milch, Brot")
    (tmp_path / "typo.yaml").write_text("dedupe: {bands: 3}")
    before = {path: path.read_bytes() for path in sample.home.path.rglob("*") if path.is_file()}
    for home in (sample.home.path, tmp_path / "new"):
        done = elmod(home, "run", *arguments, status=1, cwd=tmp_path)
        assert cause in done.stderr
        assert (done.stdout, done.stderr.count("\n")) == ("", 1)
    assert {path: path.read_bytes() for path in sample.home.path.rglob("*") if path.is_file()} == before
    assert not (tmp_path / "new").exists()


def test_a_first_run_that_never_got_going_does_not_fix_the_homes_recipe(tmp_path):
    source, home = write_jsonl(tmp_path / "my texts.jsonl", {"u": prose(1)}), tmp_path / "home"
    demo = ["run", source, "--recipe", "demo", "--until", "filtered_shards"]
    assert (
        "fix that, or change lists.profanity"
        in elmod(home, *demo, "--set", "lists.profanity=gone", status=1).stderr
    )
    assert "variant" not in elmod(home, *demo).stdout
    assert sql(make_home(home), "SELECT crawl, kept, fwe_de FROM documents") == [("my-texts", None, None)]


def test_set_makes_a_variant_and_use_makes_it_the_homes(sample):
    home, change = sample.home.path, ["--set", "filters.document.min_words=100"]
    query = ["sql", "SELECT count(*) AS n FROM documents WHERE reason = 'too_few_words'", "--json"]
    actions = {
        row["asset"]: row["action"] for row in json.loads(elmod(home, "plan", *change, "--json").stdout)
    }
    assert [actions[name] for name in ("extracted_shards", "filtered_shards", "tokenizer")] == [
        "reuse",
        "build",
        "reuse",
    ]
    assert "This is a variant" in elmod(home, "run", *change, "--until", "exclusions").stdout
    own, variant = (json.loads(elmod(home, *query, *more).stdout)[0]["n"] for more in ([], change))
    assert own == 1 < variant
    said = elmod(home, "use", *change).stdout
    assert "fwe_de_scores" in said
    assert "filtered_shards" not in said
    assert json.loads(elmod(home, *query).stdout) == [{"n": variant}]


def test_refresh_refits_a_pinned_asset_on_what_is_there_now(sample, tmp_path):
    rows = {str(n): prose(n) for n in range(20)}
    home = sample.home.path
    elmod(home, "run", write_jsonl(tmp_path / "a.jsonl", rows), "--until", "tokenizer")
    assert make_home(home).need(NODES["tokenizer"].stages[0]).facts["fitted_on"] == ["sample"]
    assert "tokenized_shards" in elmod(home, "refresh", "tokenizer").stdout
    assert make_home(home).need(NODES["tokenizer"].stages[0]).facts["fitted_on"] == ["a"]
    assert "is not pinned" in elmod(home, "refresh", "exclusions", status=1).stderr


def test_a_bad_file_shows_in_the_output_and_the_status_and_its_crawl_can_be_removed(tmp_path):
    home = make_home(
        tmp_path / "home", NO_LLM, crawls={"fine": [write_jsonl(tmp_path / "a.jsonl", {"u": prose(0)})]}
    ).home.path
    write_warc(tmp_path / "in" / "good.warc.gz", {"good": prose(1)})
    bad = write_warc(tmp_path / "in" / "bad.warc.gz", {"first": prose(2), "second": prose(3)})
    bad.write_bytes(bad.read_bytes()[:-200])
    run = ["run", "--until", "extracted_shards"]
    assert f"{bad} is cut off" in elmod(home, *run, tmp_path / "in", status=1).stderr
    assert "in is left out" in elmod(home, *run, status=1).stderr
    assert f"{bad} is cut off" in elmod(home, *run, "--set", "crawl.max_bad_files=1", status=3).stdout
    elmod(home, "remove", "in")
    assert "up to date" in elmod(home, *run).stdout


@pytest.mark.parametrize(
    ("kind", "name"), [("parquet", "out"), ("parquet", "a.parquet"), ("jsonl", "out"), ("jsonl", "a.jsonl")]
)
def test_the_export_is_the_corpus_and_overwrites_nothing(sample, tmp_path, kind, name):
    command, to = (
        ["export", "corpus", "--format", kind, "--workers", 1, "--to", tmp_path / name],
        tmp_path / name,
    )
    elmod(sample.home.path, *command)
    exported = (pl.read_parquet if kind == "parquet" else pl.read_ndjson)(
        to / f"*.{kind}" if to.is_dir() else to
    )
    assert sorted(exported.select("doc_id", "url", "text", "fwe_de").rows()) == sql(
        sample, "SELECT doc_id, url, text, fwe_de FROM corpus ORDER BY 1"
    )
    assert exported.height == sum("expect" not in page for page in pages())
    assert "exists already" in elmod(sample.home.path, *command, status=1).stderr


def test_a_real_crawl_goes_from_warc_to_evaluation(tmp_path, data):
    from functools import partial
    from http.server import SimpleHTTPRequestHandler

    from support import REAL, serving

    with serving(partial(SimpleHTTPRequestHandler, directory=DATA / "mirror")) as url:
        changes = {
            "crawl": {"index_url": f"{url}/collinfo.json", "data_url": url},
            "english": {"paths": data / "text_en" / "onestop_advanced.jsonl"},
            "mix": {"budget": 80_000},
            "evaluation": {
                "files": {"arc_easy": data / "eval" / "en" / "arc_easy_validation.jsonl"},
                "limit": 20,
            },
        }
        catalog = make_home(tmp_path / "home", REAL, changes)
        elmod(catalog.home.path, "run", "--crawl", "CC-MAIN-2090-01")
    assert sql(catalog, "SELECT count(*), count(DISTINCT doc_id) FROM documents") == [(815, 815)]
    dropped = "SELECT count(*) FROM documents d WHERE d.stage = f.stage"
    assert sql(catalog, f"SELECT bool_and(documents_in - documents_out = ({dropped})) FROM funnel f") == [
        (True,)
    ]
    bits = sql(
        catalog,
        "SELECT list(value ORDER BY checkpoint) FROM evaluations WHERE metric = 'bits_per_byte' "
        "GROUP BY task",
    )
    assert len(bits) == 3
    assert all(trained < untrained for ((trained, untrained),) in bits)
    assert sql(
        catalog, "SELECT round(chance, 2) FROM evaluations WHERE task = 'arc_easy' AND metric = 'acc'"
    ) == [(0.25,)]


def test_a_run_that_ends_for_want_of_text_still_shows_its_funnel(tmp_path):
    home = make_home(tmp_path / "home", NO_LLM).home.path
    done = elmod(home, "run", write_jsonl(tmp_path / "a.jsonl", {"u": prose(1, 40)}), status=1)
    assert "1 too_few_words" in done.stdout
    assert done.stderr.endswith("too little text from german; lower mix.min_score, or add crawls.\n")
