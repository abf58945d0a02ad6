"""Masking what a document brings along beside its text. It is stored as it came, and masked on reading."""

import json
import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import polars as pl

from elmod_assets.crawl.url_masking import masked_url
from elmod_assets.curate.masking.masker import Masker
from elmod_assets.text.spans import PLACEHOLDERS, apply

Labelled = tuple[str, str]  # a value, after the name of its column
_URL = re.compile(r"\w+://\S+")
_CARD = re.compile(r"(?i)card|karte|^cc")
_WORD_BREAK = re.compile(r"[_\s]+|(?<=[a-z])(?=[A-Z])")


def _masked_values(masker: Masker, values: set[Labelled]) -> dict[Labelled, str]:
    """Each is read as a line such as "telefon: 030 123456", since its name may say what a number is."""
    pairs = list(values)
    plain = [_URL.sub(lambda url: masked_url(url[0]), value) for _, value in pairs]
    labels = [f"{_WORD_BREAK.sub('-', name)}: " if name else "" for name, _ in pairs]
    lines = pl.Series([label + value for label, value in zip(labels, plain, strict=True)], dtype=pl.String)
    # Data is no program, even where it describes one.
    for_data = replace(masker, context=replace(masker.context, is_code=False), own=())
    found = zip(for_data.spans(lines).to_list(), masker.own_spans(plain), strict=True)
    masked = {}
    for pair, label, value, (spans, own) in zip(pairs, labels, plain, found, strict=True):
        at = len(label)
        inside = [(max(0, s["start"] - at), s["end"] - at, s["rule"]) for s in spans if s["end"] > at]
        masked[pair] = apply(value, inside + own)
    return masked


def _mapped(value: Any, name: str, change: Callable[[Labelled], str]) -> Any:
    """Changes keys, strings and whole numbers. A number stays one unless it is changed."""
    if isinstance(value, dict):
        return {change(("", key)): _mapped(own, key, change) for key, own in value.items()}
    if isinstance(value, list):
        return [_mapped(item, name, change) for item in value]
    if type(value) not in (str, int) or (changed := change((name, str(value)))) == str(value):
        return value
    # One hash in twenty passes for a card's number.
    is_hash = type(value) is int and PLACEHOLDERS["credit_card"] in changed and not _CARD.search(name)
    return value if is_hash else changed


def masked_metadata(masker: Masker, metadata: pl.Series) -> pl.Series:
    """Each stays valid JSON."""
    parsed = {text: json.loads(text) for text in metadata.drop_nulls().unique()}
    values: set[Labelled] = set()

    def note(pair: Labelled) -> str:
        values.add(pair)
        return pair[1]

    for content in parsed.values():
        _mapped(content, "", note)
    masked = _masked_values(masker, values) if values else {}
    changed = {
        text: json.dumps(own, ensure_ascii=False, separators=(",", ":"))
        for text, content in parsed.items()
        if (own := _mapped(content, "", masked.__getitem__)) != content
    }
    return metadata.replace(changed) if changed else metadata


def masked_source_ids(masker: Masker, ids: pl.Series) -> pl.Series:
    values = {("id", own) for own in ids.drop_nulls()}
    masked = _masked_values(masker, values) if values else {}
    return pl.Series(ids.name, [masked.get(("id", own)) for own in ids], pl.String)


def with_own_patterns(masker: Masker, urls: pl.Series) -> pl.Series:
    """The built-in entities are masked before a URL is stored. Functions are made for prose, and skip it."""
    patterns = tuple(finder for finder in masker.own if isinstance(finder.how, re.Pattern))
    if not patterns:
        return urls
    found = replace(masker, own=patterns).own_spans(urls.fill_null("").to_list())
    return pl.Series(urls.name, [u and apply(u, own) for u, own in zip(urls, found, strict=True)], pl.String)


MASKED_ON_READING: dict[str, Callable[[Masker, pl.Series], pl.Series]] = {
    "url": with_own_patterns,
    "source_id": masked_source_ids,
    "metadata": masked_metadata,
}
