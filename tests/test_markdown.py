import html
import random
import re

import polars as pl
import pytest
from fuzz import damaged
from hypothesis import example, given, settings
from hypothesis import strategies as st

from elmod_assets.crawl.html import Extractor
from elmod_assets.crawl.record import Record
from elmod_assets.recipe.curation import Extract
from elmod_assets.recipe.language import load_language
from elmod_assets.text.normalize import normalized

EXTRACTOR = Extractor(Extract(min_markers=0), load_language("de"))
TEX = "<semantics><mi>x</mi><annotation encoding='application/x-tex'>{}</annotation></semantics>"


def blocks_of(markup):
    return EXTRACTOR.blocks(Record(0, html=markup.encode()))


def markdown(markup):
    """Returns all blocks as they would be stored, whether or not the model keeps them."""
    text = "\n\n".join(block.text for block in blocks_of(markup))
    return pl.select(normalized(pl.lit(text))).item()


@pytest.mark.parametrize(
    ("markup", "wanted"),
    [
        ("10<sup>3</sup> und 10<sup>&minus;3</sup> m<sup>2</sup>", "10³ und 10⁻³ m²"),
        ("H<sub>2</sub>O und Marke<sup>TM</sup>", "H₂O und Marke™"),
        ("10<sup>1,5</sup> und e<sup>-x<sup>2</sup></sup>", "10^(1,5) und e^(-x²)"),
        ("10<span style='vertical-align: super'>3</span>", "10³"),
        ("im Jahr 1648<sup><a href=#n>2</a></sup>", "im Jahr 1648²"),
        ("im Jahr 1648<sup>[1]</sup>, am 1<sup>st</sup>", "im Jahr 1648[1], am 1st"),
        ("6<sup>50</sup>, 6<small>50</small> und 6<span class=price-cents>50</span>", "6⁵⁰, 6⁵⁰ und 6⁵⁰"),
        ("6<sup>,50</sup> und 6<span class=cents>,50</span>", "6,50 und 6,50"),
        ("<del>12</del>9 €", "12 9 €"),
        ("<b>W</b>ort, <i>19</i>84 und <a href=/x>Haus</a>tür", "Wort, 1984 und Haustür"),
        ("Von <span class=author>Fontane</span> ist er.", "Von Fontane ist er."),
        ("<span aria-hidden=true><b>K</b>inder</span><span class=sr-only>Kinder</span> da", "Kinder da"),
        ("an<span style='display:none'>nie</span>na", "anna"),
        ("<div>Mit <div style='display:inline'>Kasten</div> darin</div>", "Mit Kasten darin"),
        ("a_b * 2 &lt; c &amp; <code>f()</code>", "a_b * 2 < c & f()"),
        ("eins<br>zwei<br><br>drei", "eins\nzwei\n\ndrei"),
        ("davor<iframe src=x /><p>danach", "davor\n\ndanach"),
    ],
)
def test_a_line_says_what_the_page_shows(markup, wanted):
    assert markdown(markup) == wanted


@pytest.mark.parametrize(
    ("formula", "wanted"),
    [
        ("<math><msup><mi>x</mi><mn>2</mn></msup><mo>≤</mo><mi>y</mi></math>", r" $x^{2}\le y$ "),
        ("<math><mfrac><mn>1</mn><msqrt><mi>π</mi></msqrt></mfrac></math>", r" $\frac{1}{\sqrt{\pi}}$ "),
        ("<math display=block><mi>x</mi></math>", "\n$$x$$\n"),
        (
            f"<span class=katex><math>{TEX.format('x_1')}</math><span aria-hidden=true>x1</span></span>",
            " $x_1$ ",
        ),
        (
            "<span class=mwe-math-element><span style='display:none'><math>"
            + TEX.format(r"{\displaystyle a+b}")
            + "</math></span><img alt=a+b></span>",
            " $a+b$ ",
        ),
        ("<span class=MathJax_Preview>a2</span><script type=math/tex>a^2<b</script>", " $a^2<b$ "),
        ("<script type='math/tex; mode=display'>a^2</script>", "\n$$a^2$$\n"),
        ("<mjx-container><svg></svg><math><mi>z</mi></math></mjx-container>", " $z$ "),
        ("<img class=latex alt='a^2'>", " $a^2$ "),
    ],
)
def test_a_formula_is_written_once_as_latex(formula, wanted):
    assert markdown(f"<p>Es gilt {formula} immer.</p>") == f"Es gilt{wanted}immer."


@pytest.mark.parametrize(
    ("markup", "wanted"),
    [
        (
            "<h1>A</h1><h3>B<a href=#b>¶</a></h3><div role=heading aria-level=4>C</div>",
            "# A\n\n### B\n\n#### C",
        ),
        ("<h2><button>Wann?</button></h2>", "## Wann?"),
        ("<ol start=9><li>a<ul><li>b</ul><li>c<ol><li>d</ol></ol>", "9. a\n   - b\n10. c\n    1. d"),
        ("<ul><li>a</li><ul><li>b</li></ul><li>• c</li></ul>", "- a\n  - b\n- c"),
        ("<ol><li>1. a<li>3. Mai</ol>", "1. a\n2. 3. Mai"),
        ("<ol reversed><li>a<li>b</ol>", "2. a\n1. b"),
        ("<ol type=a><li>x</ol><ol type=I start=4><li>y</ol>", "- a) x\n\n- IV) y"),
        ("<ul><li><p>a<pre>x\n  y</pre></ul>", "- a\n\n  ```\n  x\n    y\n  ```"),
        ("<blockquote>a<br>b<blockquote>c</blockquote></blockquote>", "> a\n> b\n\n> > c"),
        (
            "<pre>\nif a:\n\t<span class=comment># b</span>\n    c &lt; 1\n</pre>",
            "```\nif a:\n\t# b\n    c < 1\n```",
        ),
        ("<pre><div>a</div><div>  b</div></pre>", "```\na\n  b\n```"),
        ("<pre><span class=lineno>1</span>a<button>Copy</button></pre>", "```\na\n```"),
        ("<div style='white-space: pre'><div>a</div><div>&nbsp; b</div></div>", "```\na\n  b\n```"),
        ("<pre>```\na</pre>", "````\n```\na\n````"),
        ("<table><tr><th>a<th>b<tr><td><td><p>1|2<p>3</table>", "| a | b |\n| --- | --- |\n|  | 1\\|2 3 |"),
        (
            "<table><tr><th rowspan=2>a<th colspan=2>b<tr><td>1<td>2</table>",
            "| a | b |  |\n| --- | --- | --- |\n|  | 1 | 2 |",
        ),
        (
            "<div role=table><p role=row><i role=cell>a</i><i role=cell>1</i></div>",
            "| a | 1 |\n| --- | --- |",
        ),
    ],
)
def test_structure_is_written_as_markdown(markup, wanted):
    assert markdown(markup) == wanted


@pytest.mark.parametrize(
    "markup",
    [
        "<table role=presentation><tr><td>Menü<td>Text</table>",
        "<table><tr><td>Menü<tr><td>Text</table>",
        "<table><tr><td>Menü<td>Text" + " und mehr" * 80 + "</table>",
    ],
)
def test_a_layout_table_is_no_table(markup):
    assert markdown(markup).startswith("Menü\n\nText")


def test_a_heading_without_its_end_does_not_take_in_the_page():
    assert markdown("<h2>Titel" + "<p>Ein Absatz.</p>" * 50).split("\n\n") == ["Titel"] + ["Ein Absatz."] * 50


# A generated piece is its markup, and the numbers, cells and code lines that it shows.
def _joined(pieces, separator=" ", around="{}"):
    markup = around.format(separator.join(markup for markup, _ in pieces))
    return markup, [shown for _, own in pieces for shown in own]


def _several(pieces, separator=" ", around=("{}",)):
    return st.builds(
        _joined, st.lists(pieces, min_size=1, max_size=4), st.just(separator), st.sampled_from(around)
    )


_numbers = st.builds("{}{}".format, st.integers(0, 999_999), st.sampled_from(["", ",05", ",50"])).map(
    lambda number: (number, [number])
)
_inline = ("{}", "Es sind {} Stück", "<b>{}</b>", "<a href=/x>{}</a>", "<span class=author>{}</span>")
_lines = _several(_several(_numbers, around=_inline))
_cells = _several(
    _lines, "<br>", ("<td>{}", "<th>{}", "<td colspan=2><p>{}", "<td rowspan=2><ul><li>{}</ul>")
)
_tables = _several(_several(_cells, around=("<tr>{}",)), around=("<table>{}</table>",))
_code_lines = st.from_regex(r" {0,8}[a-z#}<&|][a-z0-9 <>&|*_;]{0,20}[a-z;]", fullmatch=True).map(
    lambda line: (f"<span class=line>{html.escape(line)}</span>", [line + "\n"])
)
_pieces = st.recursive(
    _several(_lines, around=("<p>{}</p>", "<h2>{}</h2>"))
    | _tables
    | _several(_code_lines, "\n", ("<pre>{}</pre>",)),
    lambda inner: (
        _several(inner, "<li>", ("<ul><li>{}</ul>", "<ol><li>{}</ol>"))
        | _several(
            inner, around=("<div>{}</div>", "<blockquote>{}</blockquote>", "<table><tr><td>{}<td></table>")
        )
    ),
    max_leaves=8,
)


_LEFT_OUT = "<ul><li><p>0</p><li><p>0</p><li><p>0 <a href=/x>0 0 0 1000,05</a></p></ul>"
_KEPT = "<table><tr><td>Es sind 0 Stück Es sind 0 0 0 0 Stück <td>0</table>"


@settings(max_examples=150)
@example((f"<ul><li><ul><li>{_LEFT_OUT}<li>{_KEPT}</ul></ul>", ["1000,05"]))  # both begin the outer item
@given(_pieces)
def test_every_number_cell_and_code_line_of_a_kept_block_is_in_the_text_in_order(piece):
    markup, shown = piece
    text, at = markdown(markup), 0
    for part in shown:
        whole = re.escape(part) if part.endswith("\n") else rf"(?<![\d,]){part}(?![\d,])"
        found = re.compile(whole).search(text, at)
        assert found, f"{part!r} is missing"
        at = found.end()
    kept = [block.text for block in blocks_of(markup) if block.kept]
    assert EXTRACTOR.extract(Record(0, html=markup.encode())).text == "\n\n".join(kept)


def test_damaged_markup_gives_text_without_control_marks():
    for seed in range(500):
        text = EXTRACTOR.extract(Record(0, html=damaged(random.Random(seed), []))).text
        assert not re.search("[\0-\3]", text or "")
