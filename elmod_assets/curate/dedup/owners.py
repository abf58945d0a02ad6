"""Turning the numbers of survivors, and of the owners of passages, back into ids.

Each group of shards asks for the numbers that it names, the groups that hold them answer, and the answers
are handed to the shards. So no task reads more than one group's ids.
"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from elmod_assets.curate.dedup.members import SHARD_SHIFT, Group, grouped, packed
from elmod_assets.curate.dedup.piles import Dealt, Pile, Rows, deal, pile_of, rows_in
from elmod_assets.curate.dedup.shuffle import Shuffle
from elmod_assets.text.words import Positions

_ROW_BYTES = 256  # of an answer, with its id as text and the copies that sorting makes


def _places(firsts: Positions, shards: Positions) -> Positions:
    return np.searchsorted(firsts, shards, "right") - 1


def _ask(group: Group, repeated: list[Pile], firsts: Positions, room: int, stem: Path) -> list[Dealt]:
    """Rows of a number and the shard that asks."""

    def questions() -> Iterator[tuple[Rows, Positions]]:
        for member, windows in zip(group, repeated, strict=True):
            numbers = np.union1d(rows_in(member.copies)[:, 1], rows_in(windows)[:, 2])
            rows = np.stack([numbers, np.full_like(numbers, member.number)], axis=1)
            yield rows, _places(firsts, numbers >> SHARD_SHIFT)

    return deal(questions(), len(firsts), room, stem)


def _answer(group: Group, pile: Pile, firsts: Positions, room: int, stem: Path) -> list[Dealt]:
    """Rows of a number, its packed id, and the shard that asked."""
    asked = rows_in(pile, 2)
    asked = asked[np.argsort(asked[:, 0])]

    def answers() -> Iterator[tuple[Rows, Positions]]:
        for member in group:
            first = member.number << SHARD_SHIFT
            rows = asked[slice(*np.searchsorted(asked[:, 0], [first, first + (1 << SHARD_SHIFT)]))]
            if len(rows):
                ids = member.signatures.read("doc_id")["doc_id"].gather(rows[:, 0] - first)
                yield np.column_stack([rows[:, 0], packed(ids), rows[:, 1]]), _places(firsts, rows[:, 1])

    return deal(answers(), len(firsts), room, stem)


def _hand_out(group: Group, pile: Pile, stem: Path) -> list[Dealt]:
    rows = rows_in(pile, 4)
    rows = rows[np.argsort(rows[:, 0])]
    return deal([(rows[:, :3], rows[:, 3] - group[0].number)], len(group), len(rows), stem)


def owners_of(shuffle: Shuffle, repeated: dict[int, Pile]) -> dict[int, Pile]:
    """By the number of a shard: the table for `ids_of`."""
    room, folder = shuffle.budget // _ROW_BYTES, shuffle.folder
    earlier, own = (
        list(grouped(members, [member.count("documents") for member in members], room))
        for members in (shuffle.earlier, shuffle.own)
    )
    firsts = np.array([group[0].number for group in earlier + own])
    questions = shuffle.deal(
        [
            partial(_ask, g, [repeated.get(m.number, []) for m in g], firsts, room, folder / f"asked-{n}")
            for n, g in enumerate(own)
        ]
    )
    answers = shuffle.deal(
        [
            partial(_answer, group, pile, firsts[len(earlier) :], room, folder / f"answered-{n}")
            for n, group in enumerate(earlier + own)
            if (pile := pile_of(questions, n))
        ]
    )
    calls = [partial(_hand_out, g, pile_of(answers, n), folder / f"owners-{n}") for n, g in enumerate(own)]
    return {
        member.number: pile_of(files, place)
        for group, files in zip(own, shuffle.run(calls), strict=True)
        for place, member in enumerate(group)
    }
