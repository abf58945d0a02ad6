import ast
import json
import re
import subprocess
import sysconfig
from pathlib import Path

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import ELMOD

from elmod_assets.curate.masking.masker import Masker
from elmod_assets.recipe.curation import Masking
from elmod_assets.recipe.language import load_language
from elmod_assets.text.spans import PLACEHOLDERS

GERMAN, CODE = (Masker.of(load_language(name), Masking().entities) for name in ("de", "code"))
LETTERS = dict(zip("epicn", PLACEHOLDERS.values(), strict=True))
MARKED = [
    line
    for line in (Path(__file__).parent / "data" / "masking.txt").read_text("utf-8").splitlines()
    if line[0] != "#"
]
CASES = [
    (re.sub(r"⟦.\|(.*?)⟧", r"\1", line), re.sub(r"⟦(.)\|.*?⟧", lambda m: LETTERS[m[1]], line))
    for line in MARKED
]


def test_the_written_cases_are_right_but_for_a_raffle_number():
    wrong = [text for text, wanted in CASES if GERMAN.mask(text) != wanted]
    assert len(CASES) == 200
    assert wrong == ["Losnummer 0456 7812 gewinnt den Hauptpreis."]


def test_every_shared_line_is_right(data):
    rows = [json.loads(line) for line in (data / "labels" / "pii.jsonl").read_text("utf-8").splitlines()]
    assert [GERMAN.mask(row["text"]) for row in rows] == [row["want"] for row in rows]


@given(st.lists(st.sampled_from([text for text, _ in CASES]), min_size=1, max_size=5))
def test_a_line_is_masked_the_same_within_a_text_and_masking_twice_changes_nothing(lines):
    between = "\nÜber 😀 sagt diese Zeile nichts aus\n"
    masked = GERMAN.mask(between.join(lines))
    assert masked == between.join(map(GERMAN.mask, lines))
    assert GERMAN.mask(masked) == masked


def test_a_label_on_the_line_before_announces_a_local_number():
    assert (
        GERMAN.mask("Telefon:\n\n55 01 25\nGewicht:\n55 01 25")
        == "Telefon:\n\n<PHONE NUMBER>\nGewicht:\n55 01 25"
    )


@pytest.mark.parametrize(
    "line",
    [
        "y = weights@self.data",
        "card = 4111111111111111",
        "x = a[2001::2]",
        "n = +4930231250001",
        "z = W@x.to(device)",
    ],
)
def test_expressions_stay_as_they_are(line):
    assert CODE.mask(line) == line


def test_the_standard_library_still_parses_with_its_addresses_masked():
    sources = [path.read_text("utf-8") for path in sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))]
    changed = [new for old, new in zip(sources, CODE.masked(pl.Series(sources)), strict=True) if new != old]
    assert len(changed) > 10
    assert all(ast.parse(source).body for source in changed)


def test_the_command_keeps_line_ends_and_needs_no_home(tmp_path):
    done = subprocess.run(
        [ELMOD, "anonymize"],
        input="ä\r\n\r\n\r\nan a@example.org\r\n".encode(),
        capture_output=True,
        cwd=tmp_path,
    )
    assert done.stdout == "ä\r\n\r\n\r\nan <E-MAIL>\r\n".encode()
    assert not list(tmp_path.iterdir())
