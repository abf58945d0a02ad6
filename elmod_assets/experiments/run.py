"""Training each variant of an experiment with each seed, and comparing them."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import polars as pl

from elmod_assets import direct, plots
from elmod_assets.errors import ElmodError
from elmod_assets.evaluate.stage import BITS_PER_BYTE, EVALUATION, EvaluationFacts
from elmod_assets.experiments.definition import assignments, load_experiment
from elmod_assets.recipe.settings import GERMAN
from elmod_assets.store.build import Builder
from elmod_assets.store.files import publishing, write_json
from elmod_assets.store.stage import Catalog
from elmod_assets.tokens.mix import MIX, MixFacts
from elmod_assets.training.phases import ANNEALED

Row = dict[str, Any]
_HEADLINE = f"held_out_{GERMAN}"


@dataclass(frozen=True)
class Comparison:
    question: str
    rows: list[Row]
    failed: dict[str, str]  # variant -> why
    plot: Path


def summarize(results: pl.DataFrame) -> pl.DataFrame:
    """Returns each variant's mean and spread over the seeds, and its difference from the first variant.

    A difference is beyond noise if a paired t-test gives under 5%.
    """
    from scipy.stats import ttest_rel

    grouped = results.group_by("task", "metric", "variant", maintain_order=True).agg(
        "value", pl.col("german_epochs").mean(), mean=pl.col("value").mean(), spread=pl.col("value").std()
    )
    paired = grouped.with_columns(first=pl.col("value").first().over("task", "metric"))

    def verdict(values: list[float], first: list[float]) -> str | None:
        if values == first or len(values) < 2:
            return None
        return "beyond noise" if ttest_rel(values, first).pvalue < 0.05 else "within noise"

    verdicts = pl.Series([verdict(*pair) for pair in paired.select("value", "first").rows()], dtype=pl.String)
    table = paired.with_columns(
        difference=pl.col("value").list.mean() - pl.col("first").list.mean(), verdict=verdicts
    )
    return table.drop("value", "first").sort("task", "metric", maintain_order=True)


def _train(builder: Builder, variant: str, catalog: Catalog) -> list[Row]:
    """Trains and evaluates one variant with one seed, and returns a row for each of its results."""
    direct.build(replace(builder, catalog=catalog), EVALUATION.name)
    epochs = sum(row.epochs for row in MixFacts.of(catalog.need(MIX)).table if row.source == GERMAN)
    run = {"variant": variant, "seed": catalog.recipe.mix.seed, "german_epochs": epochs}
    return [
        run | {"task": row["task"], "metric": row["metric"], "value": row["value"]}
        for row in EvaluationFacts.of(catalog.need(EVALUATION)).results
        if row["checkpoint"] == ANNEALED.name
    ]


def _plot(name: str, summary: pl.DataFrame) -> bytes:
    """Plots the variants' bits per byte on held-out German, or else on the first text that has any."""
    bits = summary.filter(metric=BITS_PER_BYTE)
    task = _HEADLINE if _HEADLINE in bits["task"] else bits["task"][0]
    shown = bits.filter(task=task)
    means = dict(shown.select("variant", "mean").rows())
    title = f"{name}: bits per byte on {task}, lower is better"
    return plots.dots(title, means, shown["spread"].fill_null(0).to_list())


def run_experiment(builder: Builder, name: str, recipe: str | None, settings: list[str]) -> Comparison:
    """Trains and compares the variants, and stores the results in the home's folder `experiments`.

    Every variant gets the budget of the recipe's own mix, and is measured on that mix's held-out text.
    """
    experiment = load_experiment(name)
    variants = experiment.all_variants()
    home = builder.catalog.home

    def catalog(*more: str) -> Catalog:
        return Catalog(home, home.recipe(recipe, [*assignments(experiment.common), *settings, *more]))

    for changes in variants.values():  # a wrong key is refused before any work
        catalog(*assignments(changes))
    base = catalog()
    direct.build(replace(builder, catalog=base), MIX.name)
    mix = base.need(MIX)
    # A variant with little text repeats it more, rather than training less.
    same_terms = assignments(
        {
            "mix.budget": MixFacts.of(mix).tokens,
            "mix.max_epochs": 200,
            "evaluation.held_out_from": mix.fingerprint,
        }
    )
    results: list[Row] = []
    failed = {}
    for variant, changes in variants.items():
        rows = []
        try:
            for seed in experiment.seeds:
                builder.report(f"variant {variant}, seed {seed}")
                rows += _train(
                    builder, variant, catalog(*same_terms, *assignments(changes), f"mix.seed={seed}")
                )
        except ElmodError as error:  # such as a loss that diverges, which is a result of a search too
            failed[variant] = str(error)
        else:
            results += rows
    if not results:
        raise ElmodError(next(iter(failed.values())))
    summary = summarize(pl.DataFrame(results))
    stem = home.path / "experiments" / Path(name).stem
    plot = stem.with_suffix(".png")
    with publishing(plot) as file:
        file.write(_plot(stem.name, summary))
    write_json(stem.with_suffix(".json"), {"summary": summary.to_dicts(), "runs": results, "failed": failed})
    return Comparison(experiment.question, summary.to_dicts(), failed, plot)
