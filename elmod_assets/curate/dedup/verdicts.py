"""Writing a shard of verdicts from the copies and the repeated passages that were found in it."""

import polars as pl

from elmod_assets.curate.dedup import passages
from elmod_assets.curate.dedup.copies import EXACT_COPY, NEAR_COPY
from elmod_assets.curate.dedup.exchange import Partition
from elmod_assets.curate.dedup.numbering import NumberedShard
from elmod_assets.curate.dedup.passages import REPEATED_PASSAGE
from elmod_assets.curate.dedup.signatures import SEGMENT_COLUMNS, segments_of
from elmod_assets.curate.parts import Part
from elmod_assets.curate.screening import fewest_words, read_findings
from elmod_assets.recipe.profile import Profile
from elmod_assets.store.funnel import PASSED, VERDICT, decision, tally, with_verdict
from elmod_assets.store.mapping import ShardWriter
from elmod_assets.text.spans import SPAN, SPANS

STEP = "deduplicate"
SCHEMA = pl.Schema(
    VERDICT | {"duplicate_of": pl.String(), "cuts": SPANS, "passage_owners": pl.List(pl.String)}
)
_CUTS = pl.Schema(
    {"doc": pl.Int64(), "passage_owners": pl.List(pl.String), "repeated_words": pl.Int64(), "repeats": SPANS}
)


def _cuts_by_document(shard: NumberedShard, repeats: pl.DataFrame) -> pl.DataFrame:
    frames = [pl.DataFrame(schema=_CUTS)]
    if repeats.is_empty():
        return frames[0]
    for batch in shard.batches(*SEGMENT_COLUMNS):
        first_doc = batch["doc"][0]
        in_batch = repeats.filter(pl.col("doc").is_between(first_doc, batch["doc"][-1]))
        if in_batch.height and (cuts := passages.cuts(in_batch, segments_of(batch), first_doc)).height:
            spans = pl.struct("start", "end", "rule").cast(SPAN)
            frames.append(
                cuts.group_by("doc").agg(
                    passage_owners="owner", repeated_words=pl.sum("words"), repeats=spans
                )
            )
    return pl.concat(frames)


def _findings(shard: NumberedShard, copies: Partition, repeats: Partition) -> pl.DataFrame:
    """Returns for each document with a signature what it is a copy of, and which passages it repeats."""
    frame = shard.shard.read("doc_id").with_columns(doc=pl.int_range(shard.first, shard.end))
    for found in (copies.read(), _cuts_by_document(shard, repeats.read())):
        frame = frame.join(found, "doc", "left")
    return frame.drop("doc")


def _rules(profile: Profile) -> list[tuple[pl.Expr, pl.Expr]]:
    level, owners, survivor = pl.col("level"), pl.col("passage_owners"), pl.col("duplicate_of")
    threshold, min_words = profile.dedup.min_similarity, fewest_words(profile)
    is_left_too_short = (owners.list.len() > 0) & (pl.col("words") < max(1, min_words))
    return [
        (level == EXACT_COPY, decision(STEP, EXACT_COPY, detail=survivor)),
        (level == NEAR_COPY, decision(STEP, NEAR_COPY, pl.col("similarity"), threshold, survivor)),
        (
            is_left_too_short,
            decision(STEP, REPEATED_PASSAGE, pl.col("words"), min_words, owners.list.first()),
        ),
    ]


def write_verdicts(
    profile: Profile,
    part: Part,
    shard: NumberedShard,
    copies: Partition,
    repeats: Partition,
    out: ShardWriter,
) -> None:
    """A document that the screening has found was not compared. It passes here, and is excluded later."""
    filtered = part.beside[0]
    frame = filtered.read("doc_id", "words", "reason").filter(PASSED).drop("reason")
    screened = read_findings(part.findings).filter(PASSED).select("doc_id", "cuts", taken_down_words="words")
    for found in (_findings(shard, copies, repeats), screened):
        frame = frame.join(found, "doc_id", "left", maintain_order="left")
    frame = frame.with_columns(pl.col("cuts", "repeats", "passage_owners").fill_null([]))
    cut_words = pl.sum_horizontal("repeated_words", "taken_down_words")
    frame = frame.with_columns(
        cuts=pl.concat_list("repeats", "cuts"),  # in the order of their owners
        words=(pl.col("words").cast(pl.Int64) - cut_words).clip(0),
    )
    out.counts.update(f"cut:{cut['rule']}" for cut in frame["cuts"].explode(empty_as_null=False))
    # The rules are slow beside a join, and most documents have nothing that they could apply to.
    at_risk = frame.filter(pl.col("level").is_not_null() | pl.col("repeated_words").is_not_null())
    decided = with_verdict(at_risk, _rules(profile)).select("doc_id", "stage", "reason", "decisions")
    frame = frame.join(decided, "doc_id", "left", maintain_order="left")
    frame = frame.with_columns(pl.col("decisions").fill_null([]))
    tally(out.counts, frame, (STEP,))
    out.write(frame)
