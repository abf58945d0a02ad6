"""Deduplication and decontamination of Markdown."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import curated, prose, reasons, sql, write_jsonl

from elmod_assets.curate.decontaminate import ItemIndex
from elmod_assets.curate.dedup import segments

SHARED = " ".join(f"Der Verein trifft sich zum {n}ten Mal im Gasthaus am Fluss." for n in range(12))
ROWS = "".join(f"\n| Ort {n} | Er liegt am Fluss. Dort wohnen {n}00 Leute. |" for n in range(15))
TABLE = f"| Ort | Lage |\n| --- | --- |{ROWS}"
CODE = "".join(f"\n# Schritt {n} beginnt. Er ist kurz.\nsumme += werte[{n}]\n" for n in range(15))


def parts(text):
    """Returns the text, divided wherever a cut may begin or end."""
    split = segments.split(pl.Series([text]))
    starts = np.append(0, split.characters.cumsum(dtype=int))[:-1][split.begins != segments.NOTHING].tolist()
    return [text[start:end].strip() for start, end in zip(starts, [*starts[1:], None], strict=True)]


@pytest.mark.parametrize(
    "wanted",
    [
        ["Es regnet.", "Kommst du?", "Ja!"],
        ["Am 3. Mai kam Dr. Huber z. B. mit ca. Tausend Mann zur Hauptstr. Nr. 4 nach St. Gallen.", "Aus."],
        ["Er ging (es war spät. Sehr spät) heim.", "Es gilt $a. B$ dabei."],
        ["Ein Satz, der umbrochen\nwurde und erst hier\nEndet.", "Der nächste."],
        ["## Titel", "Man nehme:\n\n- Mehl\n- Salz. Viel Salz", "Fertig."],
        ["Es gilt, wenn\n\n1. die zu zahlenden\n   Beträge stimmen.", "Danach."],
        ["Davor.", TABLE, "Danach."],
        ["Davor.", f"```{CODE}```", "Danach."],
        ["Es gilt\n\n$$\nx = 1.\nY = 2\n$$\n\nfür alle Zahlen.", "Danach."],
    ],
)
def test_a_cut_can_fall_only_between_sentences_and_blocks(wanted):
    is_one_line = not any("\n" in part for part in wanted)
    assert parts((" " if is_one_line else "\n\n").join(wanted)) == wanted


@given(
    st.lists(st.lists(st.sampled_from([*"aÄ.|$*\\( \n", "```", "- ", "# ", "> ", "1. ", "]("])), max_size=3)
)
def test_a_text_has_the_same_segments_in_any_batch_and_they_lie_within_it(drawn):
    texts = ["".join(pieces) for pieces in drawn]
    together = segments.split(pl.Series(texts, dtype=pl.String))
    for text, first, end in zip(texts, together.bounds, together.bounds[1:], strict=False):
        alone = segments.split(pl.Series([text]))
        assert [column[first:end].tolist() for column in together[1:]] == [own.tolist() for own in alone[1:]]
        assert alone.characters.sum() <= len(text)
        assert (alone.gaps <= alone.characters).all()


def test_a_repeated_passage_is_cut_in_whole_sentences_and_blocks_whatever_its_markup(tmp_path):
    passages = {  # each with what is left of it
        "first": (f"Wie man weiß: {SHARED}\n\n{TABLE}\n\n```{CODE}```", None),
        "sentences": (f"Wir sagen: {SHARED}", f"Wir sagen: {SHARED.partition('. ')[0]}."),
        "quoted": (f"> {SHARED}", ""),
        "table": (TABLE, ""),
        "longer table": (f"{TABLE}\n| Neustadt | Sie liegt am Berg. |", None),
        "code": (f"```{CODE}```", ""),
        "longer code": (f"```{CODE}print(summe)\n```", None),
    }

    def document(name, middle):
        return "\n\n".join(filter(None, [prose(name, 400), middle, "Und " + prose(name.upper(), 400)]))

    rows = {name: document(name, passage) for name, (passage, _) in passages.items()}
    catalog = curated(tmp_path, write_jsonl(tmp_path / "a.jsonl", rows))
    assert dict(sql(catalog, "SELECT url, text FROM corpus")) == {
        name: rows[name] if left is None else document(name, left) for name, (_, left) in passages.items()
    }


def test_a_text_and_its_markdown_are_exact_duplicates(tmp_path):
    lines = prose(1, 160).splitlines()
    marked = "# {}\n\n1. {}\n\n> **{}**\n\n| [{}](https://example.org/a) |\n| --- |".format(*lines)
    rows = {"plain": "\n".join(lines), "marked": marked}
    assert reasons(curated(tmp_path, write_jsonl(tmp_path / "a.jsonl", rows))) == {
        "plain": None,
        "marked": "exact_duplicate",
    }


@pytest.mark.parametrize(
    ("question", "text"),
    [
        ("Wie viel H2O passt in 10^3 Würfel aus Glas?", "Wie viel H₂O passt in 10³ Würfel aus Glas?"),
        ("Wie viel CO₂ passt in x⁴ Würfel aus Glas?", "Wie viel $CO_2$ passt in $x^{4}$ Würfel aus Glas?"),
        (
            "Anna hat drei Äpfel. Wie viele hat sie morgen?",
            "1. Anna hat drei Äpfel.\n2. Wie viele hat sie morgen?",
        ),
        ("Was gilt? 1. Eis ist kalt 2. Eis ist warm", "Was gilt?\n\n1. Eis ist kalt\n2. Eis ist warm"),
        (
            "Anna hat drei Äpfel. Wie viele hat sie morgen?",
            "| Anna hat [drei](a.html) Äpfel. | Wie viele hat sie morgen? |",
        ),
    ],
)
def test_a_benchmark_item_is_found_through_markup(question, text):
    items = pl.DataFrame(
        {"task": "t", "id": "1", "question": question, "choices": [["a"]], "answer": 0, "passage": ""}
    )
    found = ItemIndex(items, 8, 13, 0.5).matches(pl.Series([f"1. {prose(1)}", f"{prose(2)}\n\n{text}"]))
    assert found["item"].to_list() == [None, "t/1"]
