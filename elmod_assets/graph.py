"""The asset graph without Dagster: which stages each asset builds. Its edges follow from the stages."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from elmod_assets.crawl.extract import EXTRACTED
from elmod_assets.crawl.lists import PROFANITY_LIST, URL_BLOCKLIST
from elmod_assets.crawl.robots.stage import OWN_ROBOTS, ROBOTS
from elmod_assets.crawl.snapshot import RAW
from elmod_assets.crawl.url_index import URL_INDEX
from elmod_assets.curate.benchmarks import BENCHMARKS
from elmod_assets.curate.copy_index import COPY_INDEX
from elmod_assets.curate.corpus import CURATION
from elmod_assets.curate.decontaminate import DECONTAMINATED
from elmod_assets.curate.dedup.stage import DEDUPLICATED
from elmod_assets.curate.exclusions import EXCLUSIONS
from elmod_assets.curate.filters import FILTERED
from elmod_assets.curate.masking.stage import ANONYMIZED
from elmod_assets.curate.screening import SCREENING
from elmod_assets.errors import ElmodError
from elmod_assets.evaluate.chat_stage import CHAT_EVALUATION
from elmod_assets.evaluate.stage import EVALUATION
from elmod_assets.export.data_card import DATA_CARD
from elmod_assets.export.models import EXPORTS, formats_of
from elmod_assets.instruct.data import INSTRUCTIONS
from elmod_assets.quality.labels import LABELS
from elmod_assets.quality.scorer import SCORER
from elmod_assets.quality.scores import SCORES, TOPIC_LABELS
from elmod_assets.recipe.settings import CODE, ENGLISH
from elmod_assets.recipe.yaml_file import nearest
from elmod_assets.store.stage import NO_SOURCE, Catalog, Stage
from elmod_assets.synthetic.rephrase import REPHRASED_CORPUS
from elmod_assets.synthetic.translate import TRANSLATED_CORPUS
from elmod_assets.synthetic.translation_scores import TRANSLATION_MODEL, TRANSLATION_SCORES
from elmod_assets.tokens.mix import MIX
from elmod_assets.tokens.sources import feeds, mix_weights
from elmod_assets.tokens.tokenize import TOKENIZED
from elmod_assets.tokens.tokenizer import TOKENIZER
from elmod_assets.training.phases import ANNEALED, BASE
from elmod_assets.training.tuning import INSTRUCT

Unit = tuple[Stage, str]  # a stage and its source


@dataclass(frozen=True, eq=False)
class Node:
    """An asset, and the stages that it builds."""

    name: str
    stages: tuple[Stage, ...]
    choose: Callable[[Catalog], Iterable[Unit]] | None = None  # for an asset that covers several sources
    optional: bool = False  # a recipe may have no source for it
    reads_crawls: bool = True
    reads_corpora: tuple[Node, ...] = ()
    of_corpora: bool = False  # read only by those that have it among `reads_corpora`

    @property
    def per_crawl(self) -> bool:
        return self.stages[0].per_source and not self.choose

    def _reads(self, other: Node) -> bool:
        wanted = {read for stage in self.stages for read in (*stage.needs, *stage.after)} - set(self.stages)
        in_reach = (
            other in self.reads_corpora if other.of_corpora else self.reads_crawls or not other.per_crawl
        )
        return in_reach and not wanted.isdisjoint(other.stages)

    @cached_property
    def deps(self) -> tuple[str, ...]:
        """The assets that it reads. One is left out if each change in it reaches this through another."""
        read = [other for other in NODES.values() if self._reads(other)]
        indirect = {name for other in read for name in other._passes_on}
        return tuple(other.name for other in read if other.pinned or other.name not in indirect)

    @cached_property
    def _passes_on(self) -> set[str]:
        """The assets whose every change puts this one out of date."""
        deps = () if self.pinned or self.optional else self.deps
        return {name for dep in deps for name in (dep, *NODES[dep]._passes_on)}

    def units(self, catalog: Catalog, crawl: str = NO_SOURCE) -> list[Unit]:
        return list(self.choose(catalog)) if self.choose else [(stage, crawl) for stage in self.stages]

    @property
    def pinned(self) -> bool:
        return self.stages[-1].pinned


def _node(stage: Stage, first: tuple[Stage, ...] = (), then: tuple[Stage, ...] = ()) -> Node:
    return Node(stage.name, (*first, stage, *then))


def _corpora(name: str, wanted: Callable[[str], bool]) -> Node:
    def choose(catalog: Catalog) -> Iterator[Unit]:
        return ((stage, corpus) for corpus in catalog.corpora if wanted(corpus) for stage in CURATION)

    return Node(name, CURATION, choose, optional=True, reads_crawls=False, of_corpora=True)


def _scoring(name: str, corpora: Node) -> Node:
    stages = SCORES, TOPIC_LABELS

    def choose(catalog: Catalog) -> list[Unit]:
        return [(stage, corpus) for corpus in catalog.recipe.scored_corpora for stage in stages]

    return Node(
        name, stages, choose, optional=True, reads_crawls=False, reads_corpora=(corpora,), of_corpora=True
    )


def _translation(stage: Stage, *corpora: Node) -> Node:
    def choose(catalog: Catalog) -> list[Unit]:
        source = catalog.recipe.translation.source
        return [(stage, source)] if source else []

    return Node(stage.name, (stage,), choose, optional=True, reads_crawls=False, reads_corpora=corpora)


def _tuning(stage: Stage) -> Node:
    def choose(catalog: Catalog) -> list[Unit]:
        return [(stage, NO_SOURCE)] if catalog.recipe.instruct.in_use else []

    return Node(stage.name, (stage,), choose, optional=True)


def _to_export(catalog: Catalog) -> list[Unit]:
    return [(EXPORTS[kind], NO_SOURCE) for kind in formats_of(catalog)]


def _to_tokenize(catalog: Catalog) -> Iterator[Unit]:
    return ((TOKENIZED[kind], source) for _, kind, source in feeds(catalog, mix_weights(catalog.recipe)))


_ENGLISH = _corpora("english_corpus", lambda name: name == ENGLISH)
_CODE = _corpora("code_corpus", lambda name: name == CODE)
_EXTRA = _corpora("extra_corpora", lambda name: name not in (ENGLISH, CODE))
_CORPORA = _ENGLISH, _CODE, _EXTRA
_EXTRA_SCORES = _scoring("extra_scores", _EXTRA)
# Groups of assets. One Dagster run builds part of one group, for one crawl.
BUILD_ORDER: tuple[tuple[Node, ...], ...] = (
    (_node(URL_BLOCKLIST, first=(OWN_ROBOTS,)), _node(PROFANITY_LIST), _node(BENCHMARKS)),
    (
        _node(RAW),
        _node(EXTRACTED, then=(URL_INDEX,)),
        _node(FILTERED),
        _node(DEDUPLICATED, first=(SCREENING,), then=(COPY_INDEX,)),
        _node(ANONYMIZED),
        _node(DECONTAMINATED),
        _node(ROBOTS),
        _node(EXCLUSIONS),
    ),
    (*_CORPORA, _tuning(INSTRUCTIONS)),
    (_node(LABELS), _node(SCORER)),
    (_node(SCORES), _node(TOPIC_LABELS), _node(REPHRASED_CORPUS)),
    (
        _EXTRA_SCORES,
        _translation(TRANSLATED_CORPUS, _ENGLISH, _EXTRA),
        _translation(TRANSLATION_MODEL),
        _translation(TRANSLATION_SCORES),
    ),
    (
        Node(TOKENIZER.name, (TOKENIZER,), reads_corpora=(*_CORPORA, _EXTRA_SCORES)),
        Node(
            "tokenized_shards",
            tuple(TOKENIZED.values()),
            _to_tokenize,
            reads_corpora=(*_CORPORA, _EXTRA_SCORES),
        ),
        _node(MIX),
        _node(DATA_CARD),
    ),
    (
        _node(BASE),
        _node(ANNEALED),
        _node(EVALUATION),
        _tuning(INSTRUCT),
        _tuning(CHAT_EVALUATION),
        Node("model_exports", tuple(EXPORTS.values()), _to_export, optional=True),
    ),
)
NODES = {node.name: node for group in BUILD_ORDER for node in group}


def node_named(name: str) -> Node:
    if name not in NODES:
        raise ElmodError(f"There is no asset {name}; did you mean {nearest(name, NODES)}?")
    return NODES[name]


def upstream(*names: str) -> set[str]:
    """The assets, and all that they are made from."""
    found = set(names)
    for node in reversed(NODES.values()):
        if node.name in found:
            found.update(node.deps)
    return found
