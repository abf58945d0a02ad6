import gzip
import json
import random

import numpy as np
import polars as pl
import pytest
from fetch_models import EMBEDDER
from hypothesis import given
from hypothesis import strategies as st
from support import NO_LLM, build, make_home, prose, sql, write_jsonl

from elmod_assets.crawl.locations import Opener
from elmod_assets.errors import BadFile, ElmodError
from elmod_assets.quality.fit import calibration_of
from elmod_assets.quality.labels import read_labels
from elmod_assets.quality.linear import calibrated
from elmod_assets.quality.scorer import SCORER


def scorer(tmp_path, **quality):
    return build(make_home(tmp_path / "home", NO_LLM, {"quality": quality}), "fwe_de_scores", "topic_labels")


@given(st.lists(st.integers(0, 5), min_size=20, max_size=200), st.integers(0, 99))
def test_calibrated_scores_reach_each_threshold_as_often_as_the_labels(labels, seed):
    labels = np.array(labels, float)
    shrunk = 1 + 0.1 * labels + np.random.default_rng(seed).normal(0, 0.1, len(labels))
    scores = calibrated(shrunk, calibration_of(shrunk, labels))
    assert [(scores >= k).sum() for k in range(6)] == [(labels >= k).sum() for k in range(6)]


def test_the_scorer_carries_over_to_other_sites(tmp_path, data):
    facts = scorer(tmp_path, labels=data / "labels" / "education_de.jsonl.gz").need(SCORER).facts
    assert facts["spearman"] > 0.72
    assert facts["topic_accuracy"] > 3 * facts["most_common_topic_share"]
    assert not facts["starter"]


def test_the_starter_needs_no_labels_and_holds_no_pickle(built_sample):
    model = built_sample.need(SCORER)
    assert model.facts["starter"]
    assert all(
        array.dtype != object
        for name in model.files
        for array in np.load(model.file(name), allow_pickle=False).values()
    )
    scores = dict(sql(built_sample, "SELECT url, fwe_de FROM corpus"))
    assert (
        scores["https://gesundheit.example/immunsystem"]
        >= 2
        > 1
        > scores["https://tsv-unterfeld.example/spielbericht"]
    )


def test_a_scorer_no_better_than_chance_fails_instead_of_filtering(tmp_path):
    rows = [{"text": prose(n), "score": random.Random(-n - 1000).randrange(4)} for n in range(100)]
    with pytest.raises(ElmodError, match="would filter at random"):
        scorer(tmp_path, labels=write_jsonl(tmp_path / "labels.jsonl", rows))
    assert make_home(tmp_path / "home").find(SCORER) is None


def test_an_embedding_scorer_is_fitted_and_used_like_the_lexical_one(tmp_path):
    subjects = {
        0: "Fußball Bundesliga Tor Trainer Stadion",
        3: "Photosynthese Chlorophyll Zelle Energie Biologie",
    }
    rows = [{"text": f"{subjects[3 * (n % 2)]} {prose(n, 40)[:40]}", "score": 3 * (n % 2)} for n in range(60)]
    catalog = scorer(
        tmp_path,
        labels=write_jsonl(tmp_path / "labels.jsonl", rows),
        embedding_model=EMBEDDER,
        embedding_tokens=64,
    )
    scores = dict(sql(catalog, "SELECT url, fwe_de FROM corpus"))
    assert (
        scores["https://naturkunde.example/photosynthese"]
        > scores["https://tsv-unterfeld.example/spielbericht"]
    )


def test_out_of_fold_gives_a_labelled_page_the_score_of_a_scorer_that_never_saw_it(tmp_path, data):
    with gzip.open(data / "labels" / "education_de.jsonl.gz") as file:
        rows = [json.loads(line) for line in file][:200]
    source = write_jsonl(tmp_path / "labels.jsonl", rows)
    agreement = []
    for out_of_fold in (False, True):
        home = make_home(
            tmp_path / "home",
            NO_LLM,
            {"quality": {"labels": source, "out_of_fold": out_of_fold}},
            crawls={"own": [source]},
        )
        scores = pl.DataFrame(
            sql(build(home, "fwe_de_scores"), "SELECT url, fwe_de FROM corpus"),
            ["url", "fwe_de"],
            orient="row",
        )
        agreement.append(scores.join(pl.DataFrame(rows), "url").select(pl.corr("score", "fwe_de")).item())
    assert agreement[0] > 0.85 > agreement[1] > 0.5


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", 'text,score\n"Ein Satz, ""zitiert""",2.5\nNoch einer,0\n'),
        ("b.CSV", '\ufeff\r\nText;Score;\r\n"Ein Satz, ""zitiert""";2,5;\r\n;;\r\nNoch einer; 0;\r\n'),
        ("c.tsv", 'text\tscore\nEin Satz, "zitiert"\t2.5\n\nNoch einer\t0'),
    ],
)
def test_labels_read_the_same_from_any_spreadsheet(tmp_path, name, content):
    (tmp_path / name).write_bytes(content.encode())
    assert [label[2:4] for label in read_labels(str(tmp_path / name), Opener())] == [
        ('Ein Satz, "zitiert"', 2.5),
        ("Noch einer", 0),
    ]


@pytest.mark.parametrize(
    ("content", "cause"),
    [("text,score\nGut,sieben", "score sieben in row 2"), ("text,score\nGut,2,5", "3 cells for 2")],
)
def test_a_label_that_could_be_misread_is_refused_with_its_row(tmp_path, content, cause):
    (tmp_path / "a.csv").write_text(content)
    with pytest.raises(BadFile, match=cause):
        list(read_labels(str(tmp_path / "a.csv"), Opener()))


def test_a_scorer_can_be_fitted_on_the_samples_own_labels(tmp_path):
    facts = scorer(tmp_path, labels="bundled:pages.yaml").need(SCORER).facts
    assert (facts["starter"], facts["labels"]) == (False, 21)
