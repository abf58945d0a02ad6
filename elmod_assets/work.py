"""What is missing or out of date in a home, and the order to build it in."""

from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import dataclass

from elmod_assets.crawl.snapshot import RAW, files_of
from elmod_assets.crawl.survey import differ_in_content
from elmod_assets.errors import NotBuilt
from elmod_assets.graph import NODES, PHASES, Node
from elmod_assets.instruct.data import INSTRUCTIONS, InstructionFacts
from elmod_assets.store.builds import record_builds
from elmod_assets.store.manifest import Manifest
from elmod_assets.store.registry import changing_registry
from elmod_assets.store.stage import NO_SOURCE, Catalog


@dataclass(frozen=True)
class Work:
    node: Node
    crawl: str = NO_SOURCE

    def is_current(self, catalog: Catalog) -> bool:
        return all(catalog.current(*unit) for unit in self.node.units(catalog, self.crawl))


def all_work(catalog: Catalog, names: set[str]) -> list[Work]:
    nodes = [node for node in NODES.values() if node.name in names]
    return [
        Work(node, crawl) for node in nodes for crawl in (catalog.crawls if node.per_crawl else [NO_SOURCE])
    ]


def manifests_of(catalog: Catalog, names: set[str]) -> list[Manifest]:
    units = (unit for work in all_work(catalog, names) for unit in work.node.units(catalog, work.crawl))
    return list(filter(None, (catalog.find(*unit) for unit in units)))


def distrust_changed_inputs(catalog: Catalog) -> None:
    """Reads every local input, to find those that have changed while their size and dates have not."""
    listed = {
        (RAW.name, s): files_of(raw)
        for s in catalog.sources
        if (raw := catalog.find(RAW, s)) and raw.is_whole("files")
    }
    if conversations := catalog.find(INSTRUCTIONS):
        listed[INSTRUCTIONS.name, NO_SOURCE] = InstructionFacts.of(conversations).files_of()
    changed = {unit for unit, files in listed.items() if differ_in_content(files)}
    with changing_registry(catalog.home) as registry:
        registry.damaged |= changed


def record_current(catalog: Catalog) -> None:
    """As the home's last build, though it may have been built as a variant."""
    if not catalog.is_variant:
        record_builds(catalog.home, catalog.recipe, manifests_of(catalog, set(NODES)))


def pending(
    catalog: Catalog, names: Iterable[str], crawls: list[str], settled: Callable[[Work], bool] | None = None
) -> list[Work]:
    """What is missing or out of date, and what may be once that is built, in the order to build it.

    `settled` picks out work that has been tried already.
    """
    found: list[Work] = []
    wanted = set(names)
    for phase in PHASES:
        for crawl in crawls if phase[0].per_crawl else [NO_SOURCE]:
            for node in (node for node in phase if node.name in wanted):
                # New data does not reach a pinned asset, but a change in what it is fitted from does.
                reaching = {need.name for need in node.stages[-1].needs} if node.pinned else set(node.deps)
                reached = any(
                    w.node.name in reaching and (not crawl or w.crawl in (crawl, NO_SOURCE)) for w in found
                )
                work = Work(node, crawl)
                reached &= not node.optional or bool(node.units(catalog))
                if not (settled and settled(work)) and (reached or not work.is_current(catalog)):
                    found.append(work)
    return found


def _state(catalog: Catalog, work: Work) -> object:
    try:
        return work, tuple(catalog.fingerprint(*unit) for unit in work.node.units(catalog, work.crawl))
    except NotBuilt:
        return None


def batches(catalog: Catalog, names: set[str], given_up: Container[str] = ()) -> Iterator[list[Work]]:
    """Part of one phase for one crawl at a time, for the caller to build, until nothing is left.

    It starts over after each phase, since a source that is built can put an earlier phase out of date.
    """
    tried: set[object] = set()

    def settled(work: Work) -> bool:
        return bool(tried) and _state(catalog, work) in tried

    while True:
        for phase in PHASES:
            own, found = names & {node.name for node in phase}, False
            for crawl in catalog.crawls if phase[0].per_crawl else [NO_SOURCE]:
                if crawl not in given_up and (batch := pending(catalog, own, [crawl], settled)):
                    yield batch
                    tried.update(filter(None, (_state(catalog, work) for work in batch)))
                    found = True
            if found:
                break
        else:
            return
