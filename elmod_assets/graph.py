"""The asset graph without Dagster: which stages each asset builds, and from what."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from elmod_assets.crawl.extract import EXTRACTED
from elmod_assets.crawl.lists import PROFANITY_LIST, URL_BLOCKLIST
from elmod_assets.crawl.snapshot import RAW
from elmod_assets.crawl.url_index import URL_INDEX
from elmod_assets.curate.benchmarks import BENCHMARKS
from elmod_assets.curate.corpus import CURATION
from elmod_assets.curate.decontaminate import DECONTAMINATED
from elmod_assets.curate.dedup.signatures import SIGNATURES
from elmod_assets.curate.dedup.stage import DEDUPLICATED
from elmod_assets.curate.exclusions import EXCLUSIONS
from elmod_assets.curate.filters import FILTERED
from elmod_assets.curate.masking.stage import ANONYMIZED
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
    name: str
    stages: tuple[Stage, ...]
    deps: tuple[str, ...] = ()
    per_crawl: bool = False
    choose: Callable[[Catalog], Iterable[Unit]] | None = None  # for an asset that covers several sources
    optional: bool = False  # a recipe may have no source for it

    def units(self, catalog: Catalog, crawl: str = NO_SOURCE) -> list[Unit]:
        return list(self.choose(catalog)) if self.choose else [(stage, crawl) for stage in self.stages]

    @property
    def pinned(self) -> bool:
        return self.stages[-1].pinned


def _node(
    stage: Stage, *deps: Stage | str, first: tuple[Stage, ...] = (), then: tuple[Stage, ...] = ()
) -> Node:
    names = tuple(dep if isinstance(dep, str) else dep.name for dep in deps)
    return Node(stage.name, (*first, stage, *then), names, stage.per_source)


def _corpora(name: str, wanted: Callable[[str], bool]) -> Node:
    def choose(catalog: Catalog) -> Iterator[Unit]:
        return ((stage, corpus) for corpus in catalog.corpora if wanted(corpus) for stage in CURATION)

    return Node(
        name,
        CURATION,
        (URL_BLOCKLIST.name, PROFANITY_LIST.name, BENCHMARKS.name),
        choose=choose,
        optional=True,
    )


def _translation(stage: Stage, *deps: str) -> Node:
    def choose(catalog: Catalog) -> list[Unit]:
        return [(stage, source) for source in [catalog.recipe.translation.source] if source]

    return Node(stage.name, (stage,), deps, choose=choose, optional=True)


def _tuning(stage: Stage, *deps: Stage) -> Node:
    def choose(catalog: Catalog) -> list[Unit]:
        return [(stage, NO_SOURCE)] * bool(catalog.recipe.instruct.in_use)

    return Node(stage.name, (stage,), tuple(dep.name for dep in deps), choose=choose, optional=True)


def _to_export(catalog: Catalog) -> list[Unit]:
    return [(EXPORTS[kind], NO_SOURCE) for kind in formats_of(catalog)]


def _to_tokenize(catalog: Catalog) -> Iterator[Unit]:
    return ((TOKENIZED[kind], source) for _, kind, source in feeds(catalog, mix_weights(catalog.recipe)))


_CORPORA = (
    _corpora("english_corpus", lambda name: name == ENGLISH),
    _corpora("code_corpus", lambda name: name == CODE),
    _corpora("extra_corpora", lambda name: name not in (ENGLISH, CODE)),
)
_TEXT = (SCORES.name, TOPIC_LABELS.name, *(node.name for node in _CORPORA))
# In order. One Dagster run builds part of one phase, for one crawl.
PHASES: tuple[tuple[Node, ...], ...] = (
    (_node(URL_BLOCKLIST), _node(PROFANITY_LIST), _node(BENCHMARKS)),
    (
        _node(RAW),
        _node(EXTRACTED, RAW, then=(URL_INDEX,)),
        _node(FILTERED, EXTRACTED, URL_BLOCKLIST, PROFANITY_LIST),
        _node(DEDUPLICATED, FILTERED, first=(SIGNATURES,)),
        _node(ANONYMIZED, DEDUPLICATED),
        _node(DECONTAMINATED, ANONYMIZED, BENCHMARKS),
        _node(EXCLUSIONS, DECONTAMINATED, URL_BLOCKLIST),
    ),
    (*_CORPORA, _tuning(INSTRUCTIONS, BENCHMARKS)),
    (_node(LABELS, EXCLUSIONS), _node(SCORER, LABELS)),
    (
        _node(SCORES, EXCLUSIONS, SCORER),
        _node(TOPIC_LABELS, EXCLUSIONS, SCORER),
        _node(REPHRASED_CORPUS, SCORES),
    ),
    (
        _translation(TRANSLATED_CORPUS, "english_corpus", "extra_corpora"),
        _translation(TRANSLATION_MODEL, TRANSLATED_CORPUS.name),
        _translation(TRANSLATION_SCORES, TRANSLATED_CORPUS.name, TRANSLATION_MODEL.name),
    ),
    (
        _node(TOKENIZER, *_TEXT),
        Node(
            "tokenized_shards",
            tuple(TOKENIZED.values()),
            (TOKENIZER.name, REPHRASED_CORPUS.name, TRANSLATION_SCORES.name, *_TEXT),
            choose=_to_tokenize,
        ),
        _node(MIX, "tokenized_shards"),
        _node(DATA_CARD, MIX),
    ),
    (
        _node(BASE, MIX),
        _node(ANNEALED, BASE),
        _node(EVALUATION, ANNEALED, BENCHMARKS),
        _tuning(INSTRUCT, ANNEALED, INSTRUCTIONS),
        _tuning(CHAT_EVALUATION, INSTRUCT, BENCHMARKS),
        Node(
            "model_exports",
            tuple(EXPORTS.values()),
            tuple(stage.name for stage in (INSTRUCT, EVALUATION, CHAT_EVALUATION, DATA_CARD)),
            choose=_to_export,
            optional=True,
        ),
    ),
)
NODES = {node.name: node for phase in PHASES for node in phase}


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
