"""The stretches of a page that a run is compared with, and sums over them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from elmod_assets.crawl.page.compiling import kernel, unchecked_kernel
from elmod_assets.crawl.page.layout import Layout
from elmod_assets.crawl.page.scanning import Integers

Floats = NDArray[np.floating]
_BRANCHES = 4
_WINDOWS = (1, 4, 16)
BRANCHES = slice(0, _BRANCHES)
NAMES = (
    *(f"branch_{level}" for level in range(1, _BRANCHES + 1)),  # ancestors that hold ever more runs
    "section",  # from the heading above to the next one
    *(f"{side}_{size}" for size in _WINDOWS for side in ("previous", "next")),
    "before",
    "after",
    "peers",  # all runs with the same path of tags and classes, such as the texts of a forum's posts
    "kin",  # all runs whose parent blocks have the same path
)


class Regions(NamedTuple):
    """The ranges have a row for each of NAMES but the last two, and a column for each run."""

    starts: Integers
    ends: Integers
    groups: Integers  # two rows: the first of each run's peers, and of its kin


@kernel
def first_equal(keys: Integers) -> Integers:
    """Returns, for each key, the first place that has it."""
    slots = 2 * len(keys) + 1
    table, firsts = np.zeros(slots, np.int64), np.empty(len(keys), np.int64)  # places, counted from 1
    for index in range(len(keys)):
        slot = keys[index] * 7919 % slots
        while table[slot] and keys[table[slot] - 1] != keys[index]:
            slot = (slot + 1) % slots
        if not table[slot]:
            table[slot] = index + 1
        firsts[index] = table[slot] - 1
    return firsts


@kernel
def _fill_ranges(
    nodes: np.ndarray, runs: np.ndarray, around: np.ndarray, starts: Integers, ends: Integers
) -> None:
    """Fills in the first run and the end of each region that is a range, in the order of NAMES."""
    count, section_start = len(runs), 0
    for index in range(count):
        branch = runs[index].block
        for row in range(_BRANCHES):
            if row or nodes[branch].end_run - nodes[branch].first_run == 1:
                branch = around[branch].branch
            starts[row, index], ends[row, index] = nodes[branch].first_run, nodes[branch].end_run
        if around[runs[index].block].heading:
            section_start = index
        row = _BRANCHES
        starts[row, index] = section_start
        for size in (*_WINDOWS, count):
            starts[row + 1, index], ends[row + 1, index] = max(0, index - size), index
            starts[row + 2, index], ends[row + 2, index] = index + 1, min(count, index + 1 + size)
            row += 2
    section_end = count
    for index in range(count - 1, -1, -1):
        ends[_BRANCHES, index] = section_end
        if starts[_BRANCHES, index] == index:
            section_end = index


def regions_of(layout: Layout) -> Regions:
    starts, ends = np.empty((2, len(NAMES) - 2, len(layout.runs)), np.int64)
    _fill_ranges(layout.nodes, layout.runs, layout.around, starts, ends)
    paths, blocks = layout.nodes["path"], layout.runs["block"]
    groups = np.array([first_equal(paths[blocks]), first_equal(paths[layout.nodes["parent"][blocks]])])
    return Regions(starts, ends, groups)


@unchecked_kernel  # a region is a range of the runs
def sums(values: Floats, regions: Regions) -> Floats:
    """Sums a value of the runs over each of their regions. The result has a row for each of NAMES."""
    starts, ends, groups = regions
    count = len(values)
    found = np.empty((len(starts) + len(groups), count), np.float32)
    running = np.zeros(count + 1)
    for index in range(count):
        running[index + 1] = running[index] + values[index]
    for row in range(len(starts)):
        for index in range(count):
            found[row, index] = running[np.uint64(ends[row, index])] - running[np.uint64(starts[row, index])]
    for row in range(len(groups)):
        totals = np.zeros(count)
        for index in range(count):
            totals[groups[row, index]] += values[index]
        for index in range(count):
            found[len(starts) + row, index] = totals[groups[row, index]]
    return found
