"""How much a text reads like junk: spam, keyword and teaser lists, bad machine translation, adult pages."""

from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from elmod_assets.text.markup import CODE, FORMULA, TABLE
from elmod_assets.text.traits import weighted_traits

JunkModel = tuple[NDArray[np.float32], float]  # a weight for each bucket of traits, and a bias


def model_file(name: str) -> Path:
    return Path(__file__).with_name(f"junk_{name}.npz")


@cache
def bundled_model(name: str) -> JunkModel:
    with np.load(model_file(name), allow_pickle=False) as stored:
        return stored["weights"].astype(np.float32), float(stored["bias"])


def running_text(lines: pl.DataFrame, texts: int) -> pl.DataFrame:
    """Returns for each text its lines that are no table, code or formula, and their `share` of its words."""
    is_running, words = ~pl.col("kind").is_in([TABLE, CODE, FORMULA]), pl.col("words")
    found = lines.group_by("doc").agg(
        text=pl.col("line").filter(is_running).str.join("\n"),
        share=words.filter(is_running).sum() / words.sum().clip(1),
    )
    every = pl.DataFrame({"doc": np.arange(texts, dtype=np.int32)})
    return every.join(found, "doc", "left", maintain_order="left").with_columns(pl.col("share").fill_null(0))


def junk_of(running: pl.DataFrame, model: JunkModel) -> NDArray[np.float64]:
    """Returns from 0 to 1 for each row of `running_text`. Tables, code and formulas count as no junk."""
    weights, bias = model
    return np.clip(weighted_traits(running["text"], weights) + bias, 0, 1) * running["share"].to_numpy()
