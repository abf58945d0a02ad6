"""What a scorer sees of a text."""

from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from elmod_assets.errors import missing_extra
from elmod_assets.llm.hub import pretrained
from elmod_assets.text.words import Words

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix

BUCKETS = 1 << 17


def word_counts(texts: pl.Series) -> csr_matrix:
    """Returns a row for each text: its words, hashed into buckets and counted on a log scale."""
    from scipy.sparse import csr_matrix

    words = Words.of(texts)
    buckets = (words.hashes >> np.uint64(24)).astype(np.int32) & (BUCKETS - 1)
    counts = csr_matrix((np.ones(len(buckets), np.float32), buckets, words.bounds), (len(texts), BUCKETS))
    counts.sum_duplicates()
    counts.data = 1 + np.log(counts.data)
    return counts


def rarity(counts: csr_matrix) -> np.ndarray:
    """Returns the inverse document frequencies. A word of only one document teaches nothing, and gets 0."""
    documents = np.bincount(counts.indices, minlength=BUCKETS)
    idf = 1 + np.log((1 + counts.shape[0]) / (1 + documents))
    return np.where(documents > 1, idf, 0).astype(np.float32)


def weighted(counts: csr_matrix, idf: np.ndarray) -> csr_matrix:
    """Returns TF-IDF rows of length one."""
    rows = counts.copy()
    rows.data *= idf[rows.indices]
    lengths = np.sqrt(np.asarray(rows.power(2).sum(axis=1)).ravel())
    rows.data /= np.repeat(np.maximum(lengths, 1e-9), np.diff(rows.indptr))
    return rows


@lru_cache(1)
def _encoder(name: str, tokens: int) -> Any:
    try:
        from sentence_transformers import SentenceTransformer
    except ImportError:
        raise missing_extra("embedding", "quality.embedding_model") from None
    encoder = pretrained(SentenceTransformer, name, "quality.embedding_model")
    encoder.max_seq_length = min(tokens, encoder.tokenizer.model_max_length)
    return encoder


def features(texts: pl.Series, embedding_model: str, tokens: int) -> Any:
    """Returns the texts' embeddings, or their word counts if no model is named."""
    if not embedding_model:
        return word_counts(texts)
    beginnings = texts.str.head(10 * tokens).to_list()
    return _encoder(embedding_model, tokens).encode(
        beginnings, normalize_embeddings=True, show_progress_bar=False
    )
