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
    """Masks each value as a line such as "telefon: 030 123456", since its name may say what it is."""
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
    """Returns JSON with `change` applied to its keys, strings and whole numbers. Unchanged numbers stay."""
    if isinstance(value, dict):
        return {change(("", key)): _mapped(inner, key, change) for key, inner in value.items()}
    if isinstance(value, list):
        return [_mapped(item, name, change) for item in value]
    if type(value) not in (str, int):
        return value
    changed = change((name, str(value)))
    if changed == str(value):
        return value
    # One hash in twenty passes for a card's number.
    is_hash = type(value) is int and PLACEHOLDERS["credit_card"] in changed and not _CARD.search(name)
    return value if is_hash else changed


def masked_metadata(masker: Masker, metadata: pl.Series) -> pl.Series:
    """Returns the metadata masked, and still valid JSON."""
    parsed = {text: json.loads(text) for text in metadata.drop_nulls().unique()}
    values: set[Labelled] = set()

    def note(pair: Labelled) -> str:
        values.add(pair)
        return pair[1]

    for content in parsed.values():
        _mapped(content, "", note)
    masked = _masked_values(masker, values) if values else {}
    changed = {}
    for text, content in parsed.items():
        masked_content = _mapped(content, "", masked.__getitem__)
        if masked_content != content:
            changed[text] = json.dumps(masked_content, ensure_ascii=False, separators=(",", ":"))
    return metadata.replace(changed) if changed else metadata


def masked_source_ids(masker: Masker, ids: pl.Series) -> pl.Series:
    values = {("id", source_id) for source_id in ids.drop_nulls()}
    masked = _masked_values(masker, values) if values else {}
    return pl.Series(ids.name, [masked.get(("id", source_id)) for source_id in ids], pl.String)


def with_own_patterns(masker: Masker, urls: pl.Series) -> pl.Series:
    """Masks the patterns of `masking.own` in URLs.

    The built-in entities are masked before a URL is stored. A user's functions are made for prose.
    """
    patterns = tuple(finder for finder in masker.own if isinstance(finder.how, re.Pattern))
    if not patterns:
        return urls
    found = replace(masker, own=patterns).own_spans(urls.fill_null("").to_list())
    masked = [apply(url, spans) if url else url for url, spans in zip(urls, found, strict=True)]
    return pl.Series(urls.name, masked, pl.String)


MASKED_ON_READING: dict[str, Callable[[Masker, pl.Series], pl.Series]] = {
    "url": with_own_patterns,
    "source_id": masked_source_ids,
    "metadata": masked_metadata,
}
