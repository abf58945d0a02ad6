"""How many tokens each source gives in each phase, and which documents they come from."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from elmod_assets.errors import ElmodError
from elmod_assets.recipe.learning import Mix
from elmod_assets.recipe.settings import GERMAN

STABLE, ANNEAL = PHASES = ("stable", "anneal")
Demand = dict[str, dict[str, float]]  # phase -> source -> tokens


def asked_shares(mix: Mix) -> dict[str, dict[str, float]]:
    phases = zip(PHASES, (mix.weights, mix.anneal_weights), strict=True)
    return {
        phase: {s: w / sum(weights.values()) for s, w in weights.items() if w} for phase, weights in phases
    }


@dataclass(frozen=True)
class _Cell:
    """The documents of one source that have the same weight."""

    source: str
    documents: pl.DataFrame
    share: float  # of its source's tokens in the mix
    capacity: int


class Allotment:
    """`documents` has a row for each, with its `row`, `source`, `tokens`, `fwe_de` and `weight`."""

    def __init__(self, documents: pl.DataFrame, mix: Mix, optional: set[str]) -> None:
        self._mix, self._optional, self._asked = mix, optional, asked_shares(mix)
        self._cells: list[_Cell] = []
        weighted = documents.filter(pl.col("weight") > 0).with_columns(
            mass=pl.col("weight") * pl.col("tokens")
        )
        weighted = weighted.with_columns(pl.col("mass") / pl.col("mass").sum().over("source"))
        for (source, _), cell in weighted.group_by("source", "weight", maintain_order=True):
            tokens = cell["tokens"].to_numpy()
            # Annealing ends in the middle of a document, which then has been seen once more.
            capacity = int(mix.max_epochs * tokens.sum() - tokens.max())
            self._cells.append(_Cell(str(source), cell, float(cell["mass"].sum()), capacity))
        self.budget = self._choose_budget()

    def _capacity(self, source: str) -> float:
        return min(
            ((c.capacity - 2) / c.share for c in self._cells if c.source == source and c.capacity > 2),
            default=0,
        )

    def _demand(self, budget: int) -> Demand:
        sizes = {STABLE: budget * (1 - self._mix.anneal_share), ANNEAL: budget * self._mix.anneal_share}
        demand = {
            phase: {s: sizes[phase] * share for s, share in self._asked[phase].items()} for phase in PHASES
        }
        for source in sorted(self._optional):
            wanted = sum(own.get(source, 0) for own in demand.values())
            for own in demand.values():
                if source in own and wanted > self._capacity(source):
                    missing = own[source] * (1 - self._capacity(source) / wanted)
                    own[source] -= missing
                    own[GERMAN] = own.get(GERMAN, 0) + missing
        return demand

    def _short_source(self, budget: int) -> str | None:
        demand = self._demand(budget)
        required = sorted({source for own in demand.values() for source in own} - self._optional)
        return next(
            (s for s in required if sum(own.get(s, 0) for own in demand.values()) > self._capacity(s)), None
        )

    def _choose_budget(self) -> int:
        mix, fits, too_much = self._mix, 0, 1 + sum(cell.capacity for cell in self._cells)
        while too_much - fits > 1:
            middle = (fits + too_much) // 2
            fits, too_much = (fits, middle) if self._short_source(middle) else (middle, too_much)
        short = self._short_source(too_much)
        if not fits:
            fix = (
                "lower mix.min_score, or add crawls"
                if short == GERMAN
                else "give it text, or add it to mix.optional"
            )
            raise ElmodError(f"The mix has too little text from {short}; {fix}.")
        if mix.budget != "auto" and mix.budget > fits:
            raise ElmodError(
                f"mix.budget is {mix.budget:,} tokens, but {short} allows {fits:,} at "
                f"{mix.max_epochs} epochs; "
                "lower it, add text, or raise mix.max_epochs."
            )
        return fits if mix.budget == "auto" else mix.budget

    def entries(self, seed: int) -> pl.DataFrame:
        """A row for each time a document is seen, with its `phase` and the `length` that is taken."""
        random, demand, drawn = np.random.default_rng(seed), self._demand(self.budget), []
        for cell in self._cells:
            tokens = cell.documents["tokens"].to_numpy()
            uses, everything = np.zeros(len(tokens), np.int64), np.ones(len(tokens), bool)
            best = self._best(cell) if cell.source == GERMAN else everything
            for phase, preferred in ((ANNEAL, best), (STABLE, everything)):
                wanted = int(cell.share * demand[phase].get(cell.source, 0))
                for rows, lengths in self._draw(tokens, uses, [preferred, everything], wanted, random):
                    taken = cell.documents.select("row", "source")[rows]
                    drawn.append(taken.with_columns(phase=pl.lit(phase, pl.Categorical), length=lengths))
        entries = pl.concat(drawn)
        shuffled = entries[random.permutation(entries.height)]
        return pl.concat(shuffled.filter(phase=phase) for phase in PHASES)

    def _best(self, cell: _Cell) -> np.ndarray:
        ranked = np.argsort(-cell.documents["fwe_de"].to_numpy(), kind="stable")
        tokens = cell.documents["tokens"].to_numpy()[ranked]
        best = np.zeros(len(ranked), bool)
        best[ranked] = tokens.cumsum() - tokens < self._mix.anneal_best_share * tokens.sum()
        return best

    def _draw(
        self,
        tokens: np.ndarray,
        uses: np.ndarray,
        pools: list[np.ndarray],
        wanted: int,
        random: np.random.Generator,
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Pass after pass over the least used documents of the first pool that has any left."""
        for pool in pools:
            while wanted and (least := uses[pool].min()) < self._mix.max_epochs:
                rows = random.permutation(np.flatnonzero(pool & (uses == least)))
                lengths = np.minimum(tokens[rows], wanted - (tokens[rows].cumsum() - tokens[rows]))
                rows, lengths = rows[lengths > 0], lengths[lengths > 0]
                uses[rows] += 1
                wanted -= int(lengths.sum())
                yield rows, lengths
