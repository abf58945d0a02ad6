"""How many tokens each source gives in each phase, and which runs of documents they come from.

The stable phase depends on neither `anneal_weights` nor `anneal_best_share`, so one base serves many
annealing mixes.
"""

import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import cast

import numpy as np
import polars as pl

from elmod_assets.errors import ElmodError
from elmod_assets.recipe.learning import Mix
from elmod_assets.recipe.settings import GERMAN

STABLE, ANNEAL = PHASES = ("stable", "anneal")
Demand = dict[str, float]  # source -> tokens
_SAVED_SHARE = 0.5  # the best-scored part of `german`, whose last uses the stable phase saves for annealing


def asked_shares(mix: Mix) -> dict[str, dict[str, float]]:
    phases = zip(PHASES, (mix.weights, mix.anneal_weights), strict=True)
    return {
        phase: {s: w / sum(weights.values()) for s, w in weights.items() if w} for phase, weights in phases
    }


@dataclass(frozen=True)
class _Group:
    """The runs of one source that have the same weight."""

    source: str
    weight: float
    runs: pl.DataFrame
    share: float  # of its source's tokens in the mix
    capacity: int


class Allotment:
    """`runs` has a row for each, with its `row`, `source`, `tokens`, `fwe_de` and `weight`."""

    def __init__(self, runs: pl.DataFrame, mix: Mix, optional: set[str]) -> None:
        self._mix, self._optional, self._asked = mix, optional, asked_shares(mix)
        self._groups: list[_Group] = []
        weighted = runs.filter(pl.col("weight") > 0).with_columns(mass=pl.col("weight") * pl.col("tokens"))
        weighted = weighted.with_columns(pl.col("mass") / pl.col("mass").sum().over("source"))
        for (source, weight), group in weighted.group_by("source", "weight", maintain_order=True):
            tokens = group["tokens"].to_numpy()
            # The stable phase ends in the middle of a run, which then has been seen once more.
            capacity = int(mix.max_epochs * tokens.sum() - tokens.max())
            self._groups.append(
                _Group(str(source), cast(float, weight), group, float(group["mass"].sum()), capacity)
            )
        self._demand = self._choose_demand()

    def _capacity(self, source: str) -> float:
        """Returns the most tokens that a source can give. Two of each group are left for rounding."""
        return min(
            (
                (group.capacity - 2) / group.share
                for group in self._groups
                if group.source == source and group.capacity > 2
            ),
            default=0,
        )

    def _phase(self, phase: str, tokens: float, taken: Demand) -> Demand:
        """Returns what each source gives to a phase. `german` makes up for what an optional one lacks."""
        demand = {source: tokens * share for source, share in self._asked[phase].items()}
        for source in sorted(self._optional & demand.keys()):
            if (missing := demand[source] + taken.get(source, 0) - self._capacity(source)) > 0:
                demand[source] = max(0, demand[source] - missing)
                demand[GERMAN] = demand.get(GERMAN, 0) + missing
        return demand

    def _stable(self, budget: int) -> Demand:
        """Returns the stable phase's demand. Each source keeps its share of text back for annealing."""
        whole = self._phase(STABLE, budget, {})
        return {source: tokens * (1 - self._mix.anneal_share) for source, tokens in whole.items()}

    def _both(self, budget: int, anneal_tokens: float | None = None) -> list[Demand]:
        stable = self._stable(budget)
        tokens = budget * self._mix.anneal_share if anneal_tokens is None else anneal_tokens
        return [stable, self._phase(ANNEAL, tokens, stable)]

    def _short_source(self, demands: list[Demand]) -> str | None:
        required = sorted({source for own in demands for source in own} - self._optional)
        return next((s for s in required if sum(own.get(s, 0) for own in demands) > self._capacity(s)), None)

    def _largest(self, demands: Callable[[int], list[Demand]]) -> tuple[int, str | None]:
        """The most tokens whose demands can be met, and the source that allows no more."""
        fits, too_much = 0, 1 + sum(group.capacity for group in self._groups)
        while too_much - fits > 1:
            middle = (fits + too_much) // 2
            fits, too_much = (fits, middle) if self._short_source(demands(middle)) else (middle, too_much)
        short = self._short_source(demands(too_much))
        if not fits:
            fix = (
                "lower mix.min_score, or add crawls"
                if short == GERMAN
                else "give it text, or add it to mix.optional"
            )
            raise ElmodError(f"The mix has too little text from {short}; {fix}.")
        return fits, short

    def _choose_demand(self) -> dict[str, Demand]:
        mix = self._mix
        if mix.budget == "auto":
            budget, _ = self._largest(lambda tokens: [self._phase(STABLE, tokens, {})])
            left, _ = self._largest(lambda tokens: self._both(budget, tokens))
            return dict(zip(PHASES, self._both(budget, min(left, budget * mix.anneal_share)), strict=True))
        fits, short = self._largest(self._both)
        if mix.budget > fits:
            raise ElmodError(
                f"mix.budget is {mix.budget:,} tokens, but {short} allows {fits:,} at "
                f"{mix.max_epochs} epochs; "
                "lower it, add text, or raise mix.max_epochs."
            )
        return dict(zip(PHASES, self._both(mix.budget), strict=True))

    def entries(self, seed: int) -> pl.DataFrame:
        """A row for each time a run is seen, with its `phase` and the `length` that is taken."""
        drawn: dict[str, list[pl.DataFrame]] = {phase: [] for phase in PHASES}
        for group in self._groups:
            random = np.random.default_rng([seed, zlib.crc32(f"{group.source} {group.weight}".encode())])
            for phase, rows, lengths in self._uses(group, random):
                taken = group.runs.select("row", "source")[rows]
                drawn[phase].append(taken.with_columns(phase=pl.lit(phase, pl.Categorical), length=lengths))
        phases, random = [pl.concat(own) for own in drawn.values() if own], np.random.default_rng(seed)
        return pl.concat(own[random.permutation(own.height)] for own in phases)

    def _uses(
        self, group: _Group, random: np.random.Generator
    ) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
        tokens, share = group.runs["tokens"].to_numpy(), self._mix.anneal_share
        stable, anneal = (int(group.share * self._demand[phase].get(group.source, 0)) for phase in PHASES)
        uses, everything = np.zeros(len(tokens), np.int64), np.ones(len(tokens), bool)
        # Saving ends in the middle of a run too.
        room = max(0, group.capacity - stable - int(tokens.max()))
        to_save = min(int(stable * share / (1 - share)), room) if group.source == GERMAN else 0
        for _ in self._draw(tokens, uses, [self._best(group, _SAVED_SHARE)], to_save, random):
            pass
        saved = uses.copy()
        yield from ((STABLE, *drawn) for drawn in self._draw(tokens, uses, [everything], stable, random))
        pools = [self._best(group, self._mix.anneal_best_share), everything]
        yield from ((ANNEAL, *drawn) for drawn in self._draw(tokens, uses - saved, pools, anneal, random))

    def _best(self, group: _Group, share: float) -> np.ndarray:
        """Returns which runs hold the best-scored share of the tokens. Outside `german`, all of them do."""
        if group.source != GERMAN:
            return np.ones(group.runs.height, bool)
        ranked = np.argsort(-group.runs["fwe_de"].to_numpy(), kind="stable")
        tokens = group.runs["tokens"].to_numpy()[ranked]
        best = np.zeros(len(ranked), bool)
        best[ranked] = tokens.cumsum() - tokens < share * tokens.sum()
        return best

    def _draw(
        self,
        tokens: np.ndarray,
        uses: np.ndarray,
        pools: list[np.ndarray],
        wanted: int,
        random: np.random.Generator,
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yields runs, and the tokens taken of each, until there are `wanted` tokens.

        Each pass takes the least used runs of the first pool that has any left, and counts them in `uses`.
        """
        for pool in pools:
            while wanted and (least := uses[pool].min()) < self._mix.max_epochs:
                rows = random.permutation(np.flatnonzero(pool & (uses == least)))
                lengths = np.minimum(tokens[rows], wanted - (tokens[rows].cumsum() - tokens[rows]))
                rows, lengths = rows[lengths > 0], lengths[lengths > 0]
                uses[rows] += 1
                wanted -= int(lengths.sum())
                yield rows, lengths
