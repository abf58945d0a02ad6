"""What is missing or out of date in a home, and the order to build it in."""

from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import dataclass

from elmod_assets.crawl.snapshot import RAW, files_of
from elmod_assets.crawl.survey import differ_in_content
from elmod_assets.errors import NotBuilt
from elmod_assets.graph import BUILD_ORDER, NODES, Node
from elmod_assets.instruct.data import INSTRUCTIONS, InstructionFacts
from elmod_assets.store.builds import record_builds
from elmod_assets.store.manifest import Manifest
from elmod_assets.store.registry import changing_registry
from elmod_assets.store.stage import NO_SOURCE, Catalog


@dataclass(frozen=True)
class Work:
    """An asset to build, for one crawl if the asset has partitions."""

    node: Node
    crawl: str = NO_SOURCE

    def is_current(self, catalog: Catalog) -> bool:
        return all(catalog.current(*unit) for unit in self.node.units(catalog, self.crawl))


def all_work(catalog: Catalog, names: set[str]) -> list[Work]:
    """Returns the work for the named assets, whether it is done or not."""
    nodes = [node for node in NODES.values() if node.name in names]
    return [
        Work(node, crawl) for node in nodes for crawl in (catalog.crawls if node.per_crawl else [NO_SOURCE])
    ]


def manifests_of(catalog: Catalog, names: set[str]) -> list[Manifest]:
    """Returns the manifests of the named assets, as far as they are built."""
    units = (unit for work in all_work(catalog, names) for unit in work.node.units(catalog, work.crawl))
    return list(filter(None, (catalog.find(*unit) for unit in units)))


def distrust_changed_inputs(catalog: Catalog) -> None:
    """Reads every local input, and marks as damaged the outputs of those whose content has changed.

    This finds a change that has kept the file's size and dates.
    """
    listed = {}
    for source in catalog.sources:
        raw = catalog.find(RAW, source)
        if raw and raw.is_whole("files"):
            listed[RAW.name, source] = files_of(raw)
    if conversations := catalog.find(INSTRUCTIONS):
        listed[INSTRUCTIONS.name, NO_SOURCE] = InstructionFacts.of(conversations).files_of()
    changed = {unit for unit, files in listed.items() if differ_in_content(files)}
    with changing_registry(catalog.home) as registry:
        registry.damaged |= changed


def record_current(catalog: Catalog) -> None:
    """Records the catalog's outputs as the home's last build, also those that a variant built first."""
    if not catalog.is_variant:
        record_builds(catalog.home, catalog.recipe, manifests_of(catalog, set(NODES)))


def _is_affected(catalog: Catalog, work: Work, earlier: list[Work]) -> bool:
    """Returns whether building the earlier work may put this work out of date."""
    node = work.node
    if node.optional and not node.units(catalog):
        return False
    # New data does not reach a pinned asset, but a change in what it is fitted from does.
    inputs = {need.name for need in node.stages[-1].needs} if node.pinned else set(node.deps)
    return any(
        other.node.name in inputs and (not work.crawl or other.crawl in (work.crawl, NO_SOURCE))
        for other in earlier
    )


def pending(
    catalog: Catalog, names: Iterable[str], crawls: list[str], was_tried: Callable[[Work], bool] | None = None
) -> list[Work]:
    """Returns what is missing or out of date, and what may be once that is built, in the order to build it.

    It leaves out the work for which `was_tried` is true.
    """
    found: list[Work] = []
    wanted = set(names)
    for group in BUILD_ORDER:
        for crawl in crawls if group[0].per_crawl else [NO_SOURCE]:
            for work in (Work(node, crawl) for node in group if node.name in wanted):
                if was_tried and was_tried(work):
                    continue
                if _is_affected(catalog, work, found) or not work.is_current(catalog):
                    found.append(work)
    return found


def _attempt(catalog: Catalog, work: Work) -> object:
    """Identifies an attempt at the work by its fingerprints. Returns None while an input is missing."""
    try:
        return work, tuple(catalog.fingerprint(*unit) for unit in work.node.units(catalog, work.crawl))
    except NotBuilt:
        return None


def batches(catalog: Catalog, names: set[str], given_up: Container[str] = ()) -> Iterator[list[Work]]:
    """Yields the pending work of one group and one crawl at a time, for the caller to build.

    It starts over after each group, since a source that is built can put an earlier group out of date.
    It skips the crawls in `given_up`, which the caller may add to meanwhile.
    """
    attempts: set[object] = set()

    def was_tried(work: Work) -> bool:
        return bool(attempts) and _attempt(catalog, work) in attempts

    found_work = True
    while found_work:
        found_work = False
        for group in BUILD_ORDER:
            in_group = names & {node.name for node in group}
            for crawl in catalog.crawls if group[0].per_crawl else [NO_SOURCE]:
                if crawl not in given_up and (batch := pending(catalog, in_group, [crawl], was_tried)):
                    yield batch
                    attempts.update(filter(None, (_attempt(catalog, work) for work in batch)))
                    found_work = True
            if found_work:
                break
