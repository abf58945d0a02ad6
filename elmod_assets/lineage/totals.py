"""What the whole recipe costs, with the part that is built already."""

from collections.abc import Iterator
from typing import Any

from elmod_assets.crawl.extract import EXTRACTED
from elmod_assets.lineage.input_sizes import input_size, is_downloaded
from elmod_assets.lineage.projection import cost_of
from elmod_assets.model.shape import Shape
from elmod_assets.quality.labels import LABELS
from elmod_assets.store.stage import NO_SOURCE, Catalog
from elmod_assets.synthetic.estimate import expected_tokens
from elmod_assets.synthetic.rephrase import REPHRASED_CORPUS
from elmod_assets.synthetic.translate import TRANSLATED_CORPUS
from elmod_assets.tokens.mix import MIX, MixFacts
from elmod_assets.training.phases import BASE
from elmod_assets.work import all_work

Row = dict[str, Any]
_FIGURES = ("download_gb", "cpu_hours", "store_gb", "stored_files", "llm_tokens", "gpu_hours")
_UTILIZATION = 0.35  # of the GPUs' peak: the paper took 55,000 H100 hours for 4 trillion tokens
_CHECKPOINT_BYTES = 16  # for a parameter: the weights, and a copy of them with the optimizer's two moments


def _row(part: str, basis: str, **figures: float | None) -> Row:
    rounded = {name: round(value) if value and value >= 100 else value for name, value in figures.items()}
    return {"part": part} | dict.fromkeys(_FIGURES) | rounded | {"basis": basis}


def _curation(catalog: Catalog, name: str, sources: list[str]) -> Row:
    estimates = {source: cost_of(catalog, source) for source in sources}
    costs = {source: cost for source, (cost, _) in estimates.items() if cost}
    files = sum(input_size(catalog, source).files for source in sources)
    part, basis = f"{name}: {files:,} files", "; ".join(sorted({basis for _, basis in estimates.values()}))
    if not costs:
        return _row(part, basis)
    return _row(
        part,
        basis,
        download_gb=sum(cost.input_gb for source, cost in costs.items() if is_downloaded(catalog, source)),
        cpu_hours=sum(cost.cpu_hours for cost in costs.values()),
        store_gb=sum(cost.store_gb for cost in costs.values()),
        stored_files=round(sum(cost.stored_files for cost in costs.values())),
    )


def _llm(catalog: Catalog, asset: str, crawls: list[str]) -> Iterator[Row]:
    tokens = [expected_tokens(catalog, asset, crawl) for crawl in crawls]
    if unknown := tokens.count(None):
        basis = f"{unknown} of {len(tokens)} sources are not extracted yet, and left out"
        yield _row(asset, basis, llm_tokens=round(sum(filter(None, tokens))) or None)
    elif any(tokens):
        yield _row(asset, "at most", llm_tokens=round(sum(filter(None, tokens))))


def _training(catalog: Catalog) -> Row:
    recipe, mix = catalog.recipe, catalog.find(MIX)
    if recipe.mix.budget != "auto":
        tokens = recipe.mix.budget
    elif mix:
        tokens = MixFacts.of(mix).tokens
    else:
        return _row("training", "known once the mix is built, or with mix.budget")
    shape = Shape(recipe.tokenizer.vocab_size, **recipe.model.model_dump(exclude={"preset"}))
    part, peak = f"training: {tokens:,} tokens", recipe.training.peak_tflops
    store_gb = 2 * _CHECKPOINT_BYTES * shape.parameters / 1e9  # the base and the annealed checkpoint
    if recipe.training.device == "cpu":
        return _row(part, "on the CPU, whose hours are left out", store_gb=store_gb)
    hours = tokens * shape.flops_per_token / (_UTILIZATION * peak * 1e12) / 3600
    return _row(part, f"at {_UTILIZATION:.0%} of {peak:g} TFLOP/s", store_gb=store_gb, gpu_hours=hours)


def totals(catalog: Catalog, assets: set[str]) -> list[Row]:
    """Returns a row for each part of what these assets take, and their sum. None means none or unknown."""
    units = (unit for work in all_work(catalog, assets) for unit in work.node.units(catalog, work.crawl))
    sources = [source for stage, source in units if stage is EXTRACTED]
    crawls = [source for source in sources if source in catalog.crawls]
    rows = [_curation(catalog, "crawls", crawls)] if crawls else []
    rows += [_curation(catalog, source, [source]) for source in sources if source not in crawls]
    for stage in (LABELS, REPHRASED_CORPUS, TRANSLATED_CORPUS):
        if stage.name in assets:
            rows += _llm(catalog, stage.name, crawls if stage is REPHRASED_CORPUS else [NO_SOURCE])
    if BASE.name in assets:
        rows.append(_training(catalog))
    return [*rows, _row("total", "", **{name: sum(row[name] or 0 for row in rows) for name in _FIGURES})]
