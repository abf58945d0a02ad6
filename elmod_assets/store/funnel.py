"""Accounting: every document that enters a stage leaves it, or has a reason why not."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from elmod_assets.store.manifest import Check, Manifest, total_counts
from elmod_assets.store.shard import Shard

DECISION = pl.Struct(
    {"stage": pl.String, "rule": pl.String, "value": pl.Float64, "threshold": pl.Float64, "detail": pl.String}
)
# The first columns of every file that can drop documents. `reason` is null for one that passed.
# `decisions` holds every rule that would have dropped it, and the first of them is the reason.
VERDICT = {
    "doc_id": pl.String(),
    "stage": pl.String(),
    "reason": pl.String(),
    "decisions": pl.List(DECISION),
    "words": pl.UInt32(),
}
PASSED = pl.col("reason").is_null()
ADDS_UP = "counts_add_up"


def decision(
    stage: str | pl.Expr,
    rule: str | pl.Expr,
    value: pl.Expr | float | None = None,
    threshold: pl.Expr | float | None = None,
    detail: pl.Expr | None = None,
) -> pl.Expr:
    given = zip(DECISION.fields, (stage, rule, value, threshold, detail), strict=True)
    return pl.struct(
        (part if isinstance(part, pl.Expr) else pl.lit(part)).cast(field.dtype).alias(field.name)
        for field, part in given
    )


def with_verdict(frame: pl.DataFrame, rules: Sequence[tuple[pl.Expr, pl.Expr]]) -> pl.DataFrame:
    """Adds `decisions`, `stage` and `reason` from pairs of a condition and the decision it leads to."""
    fired = [pl.when(condition).then(outcome) for condition, outcome in rules]
    first = pl.col("decisions").list.first().struct
    return frame.with_columns(decisions=pl.concat_list(fired).list.drop_nulls()).with_columns(
        stage=first.field("stage"), reason=first.field("rule")
    )


def tally(counts: Counter[str], batch: pl.DataFrame, stages: Sequence[str]) -> None:
    """Counts a batch of verdicts through `stages`, which ran in this order."""
    groups = batch.group_by("stage", "reason").agg(pl.len(), pl.col("words").cast(pl.Int64).sum()).rows()
    for stage in stages:
        counts[f"in:{stage}"] += sum(group[2] for group in groups)
        for dropped_at, reason, documents, _ in groups:
            if dropped_at == stage:
                counts[f"dropped:{stage}:{reason}"] += documents
        groups = [group for group in groups if group[0] != stage]
        counts[f"out:{stage}"] += sum(group[2] for group in groups)
        counts[f"words:{stage}"] += sum(group[3] for group in groups)


def with_prefix(counts: Mapping[str, float], prefix: str) -> dict[str, int]:
    """The counts under `prefix:`, largest first."""
    found = {
        key.removeprefix(f"{prefix}:"): int(n) for key, n in counts.items() if key.startswith(f"{prefix}:")
    }
    return dict(sorted(found.items(), key=lambda item: (-item[1], item[0])))


@dataclass(frozen=True)
class Step:
    stage: str
    documents_in: int
    documents_out: int
    words_out: int
    dropped: dict[str, int]


def steps_of(counts: Mapping[str, float], stages: Iterable[str]) -> list[Step]:
    came, left, words = (Counter(with_prefix(counts, kind)) for kind in ("in", "out", "words"))
    return [Step(s, came[s], left[s], words[s], with_prefix(counts, f"dropped:{s}")) for s in stages]


def steps(manifests: Iterable[Manifest]) -> list[Step]:
    return [step for manifest in manifests for step in steps_of(manifest.counts, manifest.steps)]


def documents_out(manifest: Manifest) -> int:
    return steps([manifest])[-1].documents_out


def adds_up(shards: list[Shard], stages: Sequence[str], documents: int) -> Check:
    """`documents` is what the stage before handed on."""
    for step in steps_of(total_counts(shards), stages):
        accounted = step.documents_out + sum(step.dropped.values())
        if not documents == step.documents_in == accounted:
            description = (
                f"{documents:,} documents were handed to {step.stage}, but it saw {step.documents_in:,} and "
                f"accounts for {accounted:,}; this is a fault in ELMOD, so please report it."
            )
            return Check(name=ADDS_UP, passed=False, description=description, gate=True)
        documents = step.documents_out
    return Check(name=ADDS_UP, passed=True, description="Every document is kept or has a reason.", gate=True)
