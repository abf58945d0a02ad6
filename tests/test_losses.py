"""Ways in which a home could lose text, bring it back, or hide finished work."""

import json
import os
import shutil

import pytest
from llm_server import llm_server
from support import (
    NO_LLM,
    REPHRASE_ALL,
    build,
    curated,
    elmod,
    make_home,
    page,
    prose,
    reasons,
    sql,
    traces_of,
    write_jsonl,
)

from elmod_assets.crawl.extract import EXTRACTED
from elmod_assets.errors import ElmodError
from elmod_assets.export.destination import record_export, unfinished_of
from elmod_assets.instruct.data import INSTRUCTIONS
from elmod_assets.lineage import scrub
from elmod_assets.lineage.collect import OnlyCopy, collect
from elmod_assets.lineage.forget import scope_of, take_down
from elmod_assets.lineage.reading import readable
from elmod_assets.quality.carrying import PREDICTED
from elmod_assets.quality.scorer import SCORER
from elmod_assets.quality.scores import SCORES
from elmod_assets.store.damage import discard_damaged
from elmod_assets.synthetic.rephrase import REPHRASED_CORPUS

PAGES = {f"http://site{n}.example/": prose(n) for n in range(6)}


def corpus(catalog):
    return dict(sql(catalog, "SELECT url, text FROM corpus"))


def forget(catalog, *targets):
    take_down(catalog, scope_of(catalog, list(targets)).wanted)


def rephrasing(server):
    return {"rephrase": REPHRASE_ALL, "llm": {"base_url": server.url, "model": "any"}}


def rewrite(body):
    return prose(body["messages"][-1]["content"])


def test_rows_that_move_keep_their_ids_and_replies_and_a_takedown_hits_only_its_site(tmp_path):
    path = write_jsonl(tmp_path / "a.jsonl", PAGES)
    with llm_server(rewrite) as server:
        catalog = curated(tmp_path, path, changes=rephrasing(server), until="rephrased_corpus")
        before = set(sql(catalog, "SELECT doc_id, url, style, text FROM rephrased"))
        write_jsonl(path, {"http://new.example/1": prose(10), "http://new.example/2": prose(11)} | PAGES)
        forget(build(catalog, "rephrased_corpus"), "new.example")
    assert len(server.requests) == len(PAGES) + 2
    assert set(sql(catalog, "SELECT doc_id, url, style, text FROM rephrased")) == before
    assert corpus(catalog) == PAGES


def test_an_edit_that_keeps_size_and_time_is_read(tmp_path):
    path = write_jsonl(tmp_path / "a.jsonl", PAGES)
    catalog, status = curated(tmp_path, path), path.stat()
    path.write_text(path.read_text("utf-8").replace("site0", "siteX"), "utf-8")
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert "http://siteX.example/" in corpus(build(catalog, "exclusions"))


def test_copies_and_passages_of_a_forgotten_page_stay_out_when_settings_change(tmp_path):
    secret, own = prose("secret", 200), prose("own")
    rows = {
        "http://a.example/": secret,
        "http://b.example/": f"Ja. {secret}",
        "http://c.example/": f"{own}\n{secret}",
    }
    catalog = curated(tmp_path, write_jsonl(tmp_path / "a.jsonl", rows))
    forget(catalog, "a.example")
    changes = {"filters": {"document": {"min_words": 21}}, "dedup": {"min_similarity": 1}}
    catalog = build(make_home(catalog.home.path, changes), "exclusions")
    assert corpus(catalog) == {"http://c.example/": own}
    assert reasons(catalog)["http://b.example/"] == "takedown_copy"


@pytest.mark.parametrize("how", ["excluded", "forgotten after it was excluded"])
def test_the_original_outlives_a_scraper_that_came_first(tmp_path, how):
    rows = {"http://scraper.example/": prose(1), "http://original.example/": prose(1)}
    catalog = curated(tmp_path, write_jsonl(tmp_path / "a.jsonl", rows))
    catalog = build(make_home(catalog.home.path, {"lists": {"exclude": ["scraper.example"]}}), "exclusions")
    if how != "excluded":
        forget(catalog, "scraper.example")
    assert corpus(catalog) == {"http://original.example/": prose(1)}


def test_nothing_is_exported_after_a_killed_takedown_and_a_killed_export_is_cleared(tmp_path, monkeypatch):
    catalog = curated(tmp_path, write_jsonl(tmp_path / "a.jsonl", PAGES))
    record_export(catalog.home, tmp_path / "killed", ["own"])
    write_jsonl(unfinished_of(tmp_path / "killed") / "0.jsonl", PAGES)
    monkeypatch.setattr(scrub, "note_covered", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        forget(catalog, "site0.example")
    elmod(catalog.home.path, "export", "corpus", "--to", tmp_path / "out.jsonl")
    exported = [json.loads(line)["url"] for line in (tmp_path / "out.jsonl").read_text("utf-8").splitlines()]
    assert exported == list(PAGES)[1:]
    assert not unfinished_of(tmp_path / "killed").exists()


def test_a_takedown_covers_conversations_that_quote_the_page_or_are_named(tmp_path):
    answers = [f"Dort steht: {prose(0)}", "Das Kennwort ist Zaunkönig.", "Drei mal drei ist neun."]
    talks = write_jsonl(tmp_path / "talks.jsonl", [{"question": "Was?", "answer": text} for text in answers])
    changes = {"instruct": {"sources": {"talks": {"paths": [talks]}}}}
    catalog = curated(tmp_path, write_jsonl(tmp_path / "a.jsonl", PAGES), changes=changes)
    ((named,),) = sql(
        build(catalog, INSTRUCTIONS.name),
        "SELECT doc_id FROM instructions WHERE source = 'talks' AND line = 2",
    )
    forget(catalog, "site0.example", named)
    for _ in range(2):
        assert sql(catalog, "SELECT reason FROM instructions WHERE source = 'talks' ORDER BY line")[:3] == [
            ("takedown",)
        ] * 2 + [(None,)]
        assert traces_of(catalog.home, "Zaunkönig") == traces_of(catalog.home, prose(0)[:80]) == []
        talks.write_text(talks.read_text("utf-8") + '{"question": "Wer?", "answer": "Ich."}\n', "utf-8")
        build(catalog, INSTRUCTIONS.name)


@pytest.mark.parametrize("how", ["registry lost", "excluded"])
def test_gc_keeps_a_crawl_that_was_not_removed(tmp_path, how):
    home = curated(tmp_path, path := write_jsonl(tmp_path / "a.jsonl", PAGES)).home
    path.unlink()
    if how == "registry lost":
        for folder in (home.path, home.path / "backup"):
            (folder / "crawls.json").unlink()
    catalog = make_home(home.path, {"crawl": {"exclude": ["own"] * (how == "excluded")}})
    collect(catalog, old_models=True, dry_run=False, may_lose=lambda _: True)
    catalog = make_home(home.path, {"crawl": {"exclude": []}}, crawls={"own": [path]})
    assert corpus(build(catalog, "exclusions")) == PAGES


def test_gc_names_text_whose_input_is_gone_and_deletes_it_only_if_told(tmp_path):
    kept, gone = (write_jsonl(tmp_path / "in" / f"{n}.jsonl", {str(n): prose(n)}) for n in range(2))
    catalog, asked = curated(tmp_path, kept.parent), []
    gone.unlink()
    collect(build(catalog, "exclusions"), old_models=False, dry_run=False, may_lose=asked.append)
    assert asked == [[OnlyCopy("own", str(gone), 1)]]
    assert "1.jsonl" in elmod(catalog.home.path, "gc", input="").stdout
    assert traces_of(catalog.home, prose(1)[:80])
    elmod(catalog.home.path, "gc", "--yes")
    assert not traces_of(catalog.home, prose(1)[:80])


def test_a_corpus_cannot_take_a_crawls_name(tmp_path):
    catalog = curated(tmp_path, path := write_jsonl(tmp_path / "a.jsonl", PAGES))
    with pytest.raises(ElmodError, match="own is the name of a crawl"):
        build(make_home(catalog.home.path, {"extra": {"own": {"paths": [path]}}}), "exclusions")


def test_a_growing_list_of_files_stays_one_crawl_with_the_home_among_them(tmp_path):
    paths = [write_jsonl(tmp_path / "my" / f"{n}.jsonl", {str(n): prose(n)}) for n in range(3)]
    home = make_home(tmp_path / "my" / "home", NO_LLM).home.path
    for inputs in (paths[:2], paths, [tmp_path / "my"]):
        elmod(home, "run", *inputs, "--until", "exclusions")
    assert sql(make_home(home), "SELECT count(DISTINCT crawl), count(*) FROM documents") == [(1, 3)]


def test_a_missing_input_keeps_its_text_and_hides_no_change_to_another(tmp_path):
    gone, edited = (write_jsonl(tmp_path / f"{n}.jsonl", {str(n): prose(n)}) for n in range(2))
    catalog = curated(tmp_path, gone, edited)
    gone.unlink()
    write_jsonl(edited, {"2": prose(2)})
    assert corpus(build(catalog, "exclusions")) == {"0": prose(0), "2": prose(2)}


def test_a_file_that_stays_bad_and_is_allowed_leaves_its_crawl_up_to_date(tmp_path):
    (bad := tmp_path / "bad.jsonl.gz").write_bytes(b"\x1f\x8b cut off")
    good = write_jsonl(tmp_path / "a.jsonl", PAGES)
    assert curated(tmp_path, good, bad, changes={"crawl": {"max_bad_files": 1}}).current(EXTRACTED, "own")


def test_a_request_that_failed_in_an_outage_is_asked_again_and_no_other(tmp_path):
    path, failing = write_jsonl(tmp_path / "a.jsonl", PAGES), [prose(3)]
    with llm_server(
        lambda body: 503 if body["messages"][-1]["content"] in failing else rewrite(body)
    ) as server:
        home = make_home(tmp_path / "home", NO_LLM, rephrasing(server), crawls={"own": [path]}).home.path
        assert (
            "1 requests got no reply" in elmod(home, "run", "--until", REPHRASED_CORPUS.name, status=3).stdout
        )
        failing.clear()
        server.requests.clear()
        elmod(home, "run", "--until", REPHRASED_CORPUS.name)
    assert len(server.requests) == 1
    assert sql(make_home(home), "SELECT count(*) FROM rephrased WHERE kept") == [(len(PAGES),)]


def test_a_database_that_dagster_was_killed_while_making_is_made_anew(tmp_path):
    home = make_home(tmp_path, NO_LLM).home
    (home.dagster / "history").mkdir()
    (home.dagster / "history" / "runs.db").write_bytes(b"SQLite format 3\0")
    assert "Built" in elmod(home.path, "run", "--until", "url_blocklist").stdout


def test_any_json_file_may_be_cut_off(tmp_path):
    home = curated(tmp_path, write_jsonl(tmp_path / "a.jsonl", PAGES)).home
    forget(make_home(home.path), "site0.example")
    names = [
        "*.json",
        "recipes/*.json",
        "store/extracted_shards/own/*.json",
        "store/filtered_shards/own/**/*.json",
    ]
    for number, path in enumerate(path for name in names for path in home.path.glob(name)):
        copy = shutil.copytree(home.path, tmp_path / str(number))
        (copy / path.relative_to(home.path)).write_bytes(path.read_bytes()[:20])
        catalog = build(make_home(copy, {"filters": {"document": {"min_words": 21}}}), "exclusions")
        assert list(corpus(catalog)) == list(PAGES)[1:], path


def test_a_damaged_model_is_refused_and_verify_makes_it_again(sample):
    path = sample.need(SCORER).stored("scorer")
    whole = path.read_bytes()
    path.write_bytes(whole[:100] + bytes(10) + whole[110:])
    with pytest.raises(ElmodError, match="is damaged"):
        build(make_home(sample.home.path, {"filters": {"document": {"min_words": 70}}}), SCORES.name)
    assert "is damaged" in elmod(sample.home.path, "run", "--until", SCORES.name, "--verify").stderr
    assert path.read_bytes() == whole


def test_readers_get_the_last_complete_build_and_a_notice(sample, tmp_path):
    home = build(make_home(sample.home.path, {"export": {"formats": ["transformers"]}}), "model_exports").home
    views = ("documents", "corpus", "funnel", "evaluations")
    before = [sql(make_home(home.path), f"FROM {view} ORDER BY ALL") for view in views]
    elmod(home.path, "use", "--set", "filters.document.min_words=70", "--set", "model.layers=1")
    catalog = build(make_home(home.path), "filtered_shards")
    collect(catalog, old_models=True, dry_run=False)
    assert [sql(catalog, f"FROM {view} ORDER BY ALL") for view in views] == before
    assert "last complete build of sample" in readable(catalog).notices[0]
    assert "last model that was trained" in elmod(home.path, "export", "model", "--to", tmp_path / "m").stderr
    assert "Results" in (tmp_path / "m" / "README.md").read_text("utf-8")
    assert elmod(home.path, "trace", "--step", 1).stdout


def test_a_document_that_the_last_stage_has_not_judged_is_not_called_kept(tmp_path):
    catalog = curated(tmp_path, write_jsonl(tmp_path / "a.jsonl", PAGES), until="filtered_shards")
    assert sql(catalog, "SELECT DISTINCT kept FROM documents") == [(None,)]
    assert corpus(catalog) == {}


def test_a_threshold_scores_only_the_documents_that_it_lets_in(tmp_path):
    path = write_jsonl(tmp_path / "a.jsonl", PAGES | {"short": prose("short", 80)})
    catalog = curated(
        tmp_path, path, changes={"filters": {"document": {"min_words": 100}}}, until=SCORES.name
    )
    first = catalog.need(SCORES, "own")
    for words, predicted in ((101, None), (60, 1)):
        catalog = make_home(catalog.home.path, {"filters": {"document": {"min_words": words}}})
        scores = build(catalog, SCORES.name).need(SCORES, "own")
        assert scores.count(PREDICTED) == predicted if predicted else scores.finished == first.finished


def test_small_files_share_a_shard(tmp_path):
    for number in range(200):
        write_jsonl(tmp_path / "in" / f"{number}.jsonl", {str(number): prose(number)})
    catalog = curated(tmp_path, tmp_path / "in", until=SCORES.name)
    assert sql(catalog, "SELECT count(DISTINCT file) FROM documents WHERE kept") == [(200,)]
    assert sum(path.is_file() for path in catalog.home.store.rglob("*")) < 100


def test_a_cut_off_shard_is_named_by_readers_and_stops_a_takedown_until_it_is_repaired(tmp_path):
    catalog = curated(tmp_path, write_jsonl(tmp_path / "a.jsonl", PAGES))
    (shard,) = catalog.need(EXTRACTED, "own").shards()
    shard.path.write_bytes(shard.path.read_bytes()[:900])
    for action in (corpus, lambda own: forget(own, "site0.example")):
        with pytest.raises(ElmodError, match=f"{shard.path.name} is damaged"):
            action(catalog)
    discard_damaged(catalog.home, [catalog.need(EXTRACTED, "own")], verify=True)
    forget(build(catalog, "exclusions"), "site0.example")
    assert list(corpus(catalog)) == list(PAGES)[1:]


def test_a_setting_for_pages_needs_no_file_of_text(tmp_path):
    catalog = curated(tmp_path, path := write_jsonl(tmp_path / "a.jsonl", PAGES))
    path.unlink()
    assert (
        corpus(build(make_home(catalog.home.path, {"extract": {"trim_boilerplate": False}}), "exclusions"))
        == PAGES
    )


def test_what_a_browser_saves_beside_a_page_is_no_input(tmp_path):
    write_jsonl(tmp_path / "in" / "Seite_files" / "manifest.json", [{"name": "App"}])
    (tmp_path / "in" / "Seite.html").write_bytes(page(prose(1)))
    (tmp_path / "in" / "robots.txt").write_text("User-agent: *")
    assert sql(curated(tmp_path, tmp_path / "in"), "SELECT file FROM documents") == [("Seite.html",)]
