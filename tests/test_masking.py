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

from elmod_assets.crawl.url_masking import masked_url, masked_urls
from elmod_assets.crawl.urls import canonical
from elmod_assets.curate.masking.masker import Masker
from elmod_assets.recipe.curation import Masking
from elmod_assets.recipe.language import load_language
from elmod_assets.text.spans import PLACEHOLDERS

GERMAN, CODE = (Masker.of(load_language(name), Masking().entities) for name in ("de", "code"))
LETTERS = dict(zip("epicnstarhdk", PLACEHOLDERS.values(), strict=True))
MARKED = [
    line
    for line in (Path(__file__).parent / "data" / "masking.txt").read_text("utf-8").splitlines()
    if line[0] != "#"
]


def case(marked):
    return re.sub(r"(?s)⟦.\|(.*?)⟧", r"\1", marked), re.sub(
        r"(?s)⟦(.)\|.*?⟧", lambda m: LETTERS[m[1]], marked
    )


CASES = [case(line) for line in MARKED]


def test_the_written_cases_are_right_but_for_a_raffle_number():
    wrong = [text for text, wanted in CASES if GERMAN.mask(text) != wanted]
    assert len(CASES) == 200
    assert wrong == ["Losnummer 0456 7812 gewinnt den Hauptpreis."]


def test_every_shared_line_is_right(data):
    rows = [json.loads(line) for line in (data / "labels" / "pii.jsonl").read_text("utf-8").splitlines()]
    assert [GERMAN.mask(row["text"]) for row in rows] == [row["want"] for row in rows]


def test_every_shared_case_is_right(data):
    rows = [json.loads(line) for line in (data / "cases" / "masking.jsonl").read_text("utf-8").splitlines()]
    assert [GERMAN.mask(row["input"]) for row in rows] == [row["want"] for row in rows]


@pytest.mark.parametrize(
    "marked",
    [
        "| Büro | ⟦p|0761⟧ | ⟦p|4587213⟧ |",
        "| Telefon | ⟦p|07621⟧ | ⟦p|45872⟧ | 12 |",
        "| ⟦p|+49⟧ | ⟦p|761⟧ | ⟦p|4587213⟧ |",
        "| Huber | ⟦p|0761 4587213⟧ | 214 | ⟦p|0171 5534218⟧ |",
        "| Name | Durchwahl | Umsatz |\n| --- | --- | --- |\n| Huber | ⟦p|55 01 25⟧ | 550 125 |",
        "| PLZ | Einwohner |\n| --- | --- |\n| 04109 | 58212 |",
        "| Artikelnummer | 0761 4587213 |",
        "| 0 | 761 | 458 | 7213 |",
        "| ⟦i|DE60⟧ | ⟦i|5001 0517⟧ | ⟦i|0648 4891 23⟧ | BIC |",
        "| a \\| b | ⟦e|h_maier@example.de⟧ |",
        "> - An ⟦e|h\\_maier@example.de⟧ oder _⟦e|h_maier@example.de⟧_ oder `⟦e|h@example.de⟧`",
        "Ruf **⟦p|0761** 4587213⟧ oder *⟦p|0171 5534218⟧* an",
        "Unter ⟦p|0761 4587213⟧¹ oder ⟦e|post@example.de⟧²",
        "## Telefon\n\n- ⟦p|55 01 25⟧",
        "## Für Kunden\n\n⟦p|0761 4587213⟧",
        "```\nTel. ⟦p|0761 4587213⟧\n```",
        "Konto ⟦i|DE60\xa05001\xa00517\u202f0648\xa04891\xa023⟧.",
        "Karte ⟦c|4111 1111 1111 1111⟧ 123 und weiter",
    ],
)
def test_masking_sees_through_markup_and_keeps_a_tables_cells(marked):
    text, wanted = case(marked)
    assert GERMAN.mask(text) == wanted
    assert GERMAN.mask(wanted) == wanted


@pytest.mark.parametrize(
    "marked",
    [
        "/ab?an=⟦e|h.maier@1und1.de⟧&x=1",
        "/ab?an=⟦e|h.maier%2540example.de⟧",
        "/ab?next=%2Fa%3Fan%3D⟦e|j%C3%BCrgen%2Bx%40example%2Ede⟧%26b",
        "/form?tel=⟦p|550125⟧&user_phone=⟦p|%2B49+761+4587213⟧&q=⟦p|0761%2F4587213⟧&n=⟦p|01715534218⟧",
        "/form?iban=⟦i|DE60+5001+0517+0648+4891+23⟧+BIC&k=⟦i|de60500105170648489123⟧",
        "/login?user=h&password=⟦s|ge%26heim⟧&pw=⟦s|x7⟧&api_key=⟦s|abc⟧#access_token=⟦s|abc⟧",
        "/go?to=%2Fa%3Fpasswort%3D⟦s|geheim⟧%26b%3D2",
        "/go?to=ftp://h:⟦s|geheim⟧@files.example.de/",
        "/a?steuerid=⟦t|86095742719⟧&ahv=⟦a|756.9217.0769.85⟧&kontonummer=⟦k|532013000⟧&blz=37040044",
        "/a?cc=⟦c|4111111111111111⟧&kvnr=⟦h|A123456780⟧&email=⟦e|max(at)web.de⟧&cc=DE&card=1234567890123&konto=neu",
        "/tel/⟦p|+4917612345678⟧",
        "/a;jsessionid=⟦s|8F3AD9512B7C41E6A0D5⟧?nn=3&PHPSESSID=⟦s|c0ffee12⟧&session=2019",
        "/logo@2x.png?id=07614587213&t=1698344120779&am=01.02.2019&hotel=123456&compass=n&pw=1",
        "/@h.maier/lib@1.2.min.js?artikel=0761-4587213&c=de60a001b5170648c89123",
    ],
)
def test_a_url_is_masked_and_still_found_by_its_first_spelling(marked):
    url, wanted = case(f"https://example.org{marked}")
    assert masked_urls(pl.Series([url, None, wanted])).to_list() == [wanted, None, wanted]
    assert canonical(url) == canonical(wanted)


@pytest.mark.parametrize(
    "marked",
    [
        "Meine Steuer-ID lautet ⟦t|86 095 742 718⟧, seine ist ⟦t|86095742719⟧.",
        "| Name | Steueridentifikationsnummer |\n| --- | --- |\n| Huber | ⟦t|12345678901⟧ |",
        "Sie hat ⟦a|756.9217.0769.85⟧ und die AHV-Nr. ⟦a|7569217076984⟧.",
        "Auf dem Brief steht ⟦r|65 170839 J 003⟧, in Wien die SV-Nummer ⟦r|1237 010180⟧.",
        "Versichertennummer des Kindes: ⟦h|A123456789⟧, auf der Karte ⟦h|A123456780⟧",
        "Personalausweis Nr. ⟦d|L01X00T47⟧, auf der Rückseite ⟦d|L01X00T471⟧",
        "Kto.-Nr. ⟦k|648 489 123⟧, BLZ 500 105 17, oder Konto ⟦k|123456⟧ (BLZ 50010517)",
        "Bestellnummer 86095742719, Teile-Nr. A123456780, EAN 7569217076985, Code L01X00T471",
        "USt-IdNr. DE136695976, USt-IdNr. 12345678901, HRB 123456",
        "Commit 3f9a1c07be5d4e2f8a6b0c9d7e1f2a3b4c5d6e7f",
        "Auf dem Konto 12 000 Euro, Konto 4400, Konto 01.02.2019, Konto 2019-2020, Ausweis VERLOREN",
        "postgres://anna:⟦s|g3h@im⟧@db.example.de/x und https://user:password@localhost/",
        "Server=db;User Id=sa;Password=⟦s|Sommer24⟧;Encrypt=true",
        "Siehe https://x.example/?tel=⟦p|%2B4917612345678⟧&pw=⟦s|Sommer2024⟧. Oder https://x.example/?api_key=YOUR_KEY",
        "Meine Kontonummer bei der Sparkasse lautet ⟦k|532013000⟧, auf dem Konto 150000 Follower",
        "define('DB_PASSWORD', '⟦s|xK9mQ2vL7pZr4tW8bN3c⟧'); DB_PASSWORD=⟦s|xK9mQ2vL7p⟧",
        "Passwort: ⟦s|Sommer2024⟧, Passwort: vergessen, Token: Ausgabe2024",
        "curl -s -u max:⟦s|xK9mQ2vL7p⟧ https://example.org/ und curl -u user:password x",
        "export API_KEY=⟦s|9f8a7b6c5d4e3f2a1b0c⟧ oder API_KEY=$MEIN_SCHLUESSEL_2",
    ],
)
def test_identifiers_and_secrets_are_masked_and_other_numbers_stay(marked):
    text, wanted = case(marked)
    assert GERMAN.mask(text) == wanted
    assert GERMAN.mask(wanted) == wanted


def test_code_loses_its_keys_and_still_parses():
    line, token = "MIIE" + "aB3+/x" * 10, "aB3dE6" * 6
    text, wanted = case(
        f"""
client = Client("⟦s|ghp_{token}⟧", api_key="⟦s|{token}⟧", password=password, token=self.token2)
headers = {{"Authorization": "Bearer ⟦s|sk-proj-{token}⟧"}}
block = '''-----BEGIN RSA PRIVATE KEY-----
⟦s|{line}
{line}
Qw==⟧
-----END RSA PRIVATE KEY-----'''
parts = ("-----BEGIN PRIVATE KEY-----\\n"
    "⟦s|{line}⟧\\n"
    "⟦s|Qw==⟧\\n-----END PRIVATE KEY-----")
is_key = text.startswith("-----BEGIN PRIVATE KEY-----") and text.endswith("-----END PRIVATE KEY-----")
"""
    )
    assert CODE.mask(text) == wanted
    assert ast.parse(wanted).body


def test_a_url_loses_its_login():
    assert masked_url("https://h@example.de:geheim@example.org/a") == "https://example.org/a"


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
