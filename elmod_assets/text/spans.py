"""Stages never rewrite text. They store spans of the extracted text, which are applied on reading."""

import re
from collections.abc import Callable, Iterable

import polars as pl

SPAN = pl.Struct({"start": pl.UInt32, "end": pl.UInt32, "rule": pl.String})  # in characters
SPANS = pl.List(SPAN)
PLACEHOLDERS = {
    "email": "<E-MAIL>",
    "phone": "<PHONE NUMBER>",
    "iban": "<IBAN>",
    "credit_card": "<CREDIT CARD>",
    "ip": "<IP>",
    "secret": "<SECRET>",
    "tax_id": "<TAX ID>",
    "ahv_number": "<AHV NUMBER>",
    "pension_number": "<PENSION NUMBER>",
    "health_insurance_number": "<HEALTH INSURANCE NUMBER>",
    "id_card": "<ID CARD>",
    "account_number": "<ACCOUNT NUMBER>",
}
PLACEHOLDER = re.compile(r"<[A-Z][A-Z0-9_ -]{0,39}>")
Span = tuple[int, int, str]
_CUT = "\ud800"  # stands for a cut; no stored text can hold a lone surrogate


def placeholder_of(rule: str) -> str | None:
    """Returns the rule's placeholder, or None if it cuts. The entities of `masking.own` are in capitals."""
    return PLACEHOLDERS.get(rule) or (f"<{rule}>" if rule.isupper() else None)


def _in_order(spans: Iterable[Span]) -> list[Span]:
    """Sorts the spans by their start. Of two that start together the longer comes first, then a cut."""
    return sorted(spans, key=lambda span: (span[0], -span[1], bool(placeholder_of(span[2]))))


def _with_cuts_closed(text: str) -> str:
    """Removes the marks of cuts, and leaves at most one blank line at each. Other blank lines stay."""
    first, *others = text.split(_CUT)
    pieces = [first.rstrip("\n")]
    breaks = len(first) - len(pieces[0])
    for piece in others:
        if inner := piece.strip("\n"):
            before = len(piece) - len(piece.lstrip("\n"))
            pieces += "\n" * min(2, breaks + before), inner
            breaks = len(piece) - before - len(inner)
        else:
            breaks += len(piece)
    return "".join(pieces)


def apply(text: str, spans: Iterable[Span]) -> str:
    """Cuts each span out, or masks it if its rule has a placeholder. Spans may overlap."""
    pieces: list[str] = []
    done, has_cut = 0, False
    for start, end, rule in _in_order(spans):
        if end > done:
            pieces += text[done:start], placeholder_of(rule) or _CUT
            done = end
            has_cut = has_cut or not placeholder_of(rule)
    result = "".join([*pieces, text[done:]])
    return _with_cuts_closed(result).strip() if has_cut else result


def pieces(text: str, spans: Iterable[Span]) -> list[tuple[str, str | None]]:
    """Splits a document for showing it: each stretch with its rule, if any. What is cut is masked too."""
    spans = _in_order(spans)
    masks = [span for span in spans if placeholder_of(span[2])]
    found: list[tuple[str, str | None]] = []
    done = 0
    for start, end, rule in spans:
        if end > done:
            start = max(start, done)
            inside = [(max(0, a - start), b - start, r) for a, b, r in masks if a < end and b > start]
            found += (text[done:start], None), (apply(text[start:end], inside), rule)
            done = end
    return [piece for piece in (*found, (text[done:], None)) if piece[0]]


def blank(text: str, spans: Iterable[Span]) -> str:
    """Overwrites spans with line breaks, so that the rest keeps its positions."""
    pieces: list[str] = []
    done = 0
    for start, end, _ in sorted(spans):
        if end > done:
            pieces += text[done:start], "\n" * (end - max(start, done))
            done = end
    return "".join([*pieces, text[done:]])


def applied(texts: pl.Series, spans: pl.Series, how: Callable[[str, list[Span]], str] = apply) -> pl.Series:
    """Returns the texts with each one's spans applied by `how`."""
    rows = (spans.list.len() > 0).arg_true()
    changed = [
        how(text, [(span["start"], span["end"], span["rule"]) for span in text_spans])
        for text, text_spans in zip(texts[rows].to_list(), spans[rows].to_list(), strict=True)
    ]
    return texts.clone().scatter(rows, changed) if changed else texts


def by_document(spans: pl.DataFrame, documents: int) -> pl.Series:
    """Turns rows of `doc`, `start`, `end` and `rule` into a list of spans for each document of a batch."""
    lists = spans.group_by("doc").agg(spans=pl.struct("start", "end", "rule").cast(SPAN))
    every = pl.select(doc=pl.int_range(documents).cast(spans.schema["doc"]))
    return every.join(lists, "doc", "left", maintain_order="left")["spans"].fill_null([]).cast(SPANS)
