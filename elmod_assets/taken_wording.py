"""Keeping hashes of taken-down wording, so that its copies stay out whatever the settings become."""

import io
from functools import partial

import numpy as np
import polars as pl

from elmod_assets.curate.corpus import DROPPING, corpus_parts
from elmod_assets.curate.exclusions import EXCLUSIONS
from elmod_assets.curate.parts import Part
from elmod_assets.curate.phrases import all_phrases, echoes, read_phrases
from elmod_assets.curate.screening import shortest_passage
from elmod_assets.last_build import last_build
from elmod_assets.store.files import publishing, stream_digest
from elmod_assets.store.home import Home
from elmod_assets.store.mapping import runs_of
from elmod_assets.store.pool import Pool
from elmod_assets.store.shard import Damaged
from elmod_assets.store.stage import Catalog
from elmod_assets.store.takedowns import PHRASES, Takedowns
from elmod_assets.text.words import Hashes

_BYTES_AT_ONCE = 100 << 20


def _kept_elsewhere(phrases: Hashes, parts: list[tuple[Part, list[str], int]]) -> Hashes:
    found = [np.empty(0, np.uint64)]
    for part, taken, min_bytes in parts:
        try:
            for batch in part.batches(where=~pl.col("doc_id").is_in(taken)):
                others = batch[[echo.row for echo in echoes(batch["text"], phrases, min_bytes)]]
                found.append(np.intersect1d(all_phrases(others["text"]).hashes, phrases))
        except Damaged:
            continue
    return np.concatenate(found)


def remember(home: Home, takedowns: Takedowns, phrases: Hashes) -> None:
    """Adds them to the takedowns, but for those that belong to another document of the corpus.

    So forgetting a scraper, or a page that quotes a law, takes neither the original nor the law.
    """
    view = last_build(Catalog(home, home.recipe()))
    for source in (source for source in view.sources if view.find(EXCLUSIONS, source)):
        taken, min_bytes = takedowns.blanked.get(source, {}), shortest_passage(view.profile(source))
        parts = [(p, taken.get(p.text.digest, []), min_bytes) for p in corpus_parts(view, source, DROPPING)]
        groups = runs_of(parts, lambda own: own[0].text.counts.get("stored_bytes", 0), _BYTES_AT_ONCE)
        calls = [partial(_kept_elsewhere, phrases, group) for group in groups]
        for kept in Pool(None, home.deployment.ray).run(calls):
            phrases = np.setdiff1d(phrases, kept)
    if len(phrases):
        np.save(content := io.BytesIO(), np.union1d(read_phrases(takedowns.phrases_file(home)), phrases))
        content.seek(0)
        takedowns.phrases = f"{stream_digest(content)}.npy"
        with publishing(home.folder(PHRASES) / takedowns.phrases) as file:
            file.write(content.getbuffer())
