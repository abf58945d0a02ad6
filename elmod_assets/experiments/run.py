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
    """Means over the seeds. A difference from the first variant counts if a paired t-test gives under 5%."""
    from scipy.stats import ttest_rel

    grouped = results.group_by("task", "metric", "variant", maintain_order=True).agg(
        "value", pl.col("german_epochs").mean(), mean=pl.col("value").mean(), spread=pl.col("value").std()
    )
    paired = grouped.with_columns(first=pl.col("value").first().over("task", "metric"))

    def verdict(own: list[float], first: list[float]) -> str | None:
        if own == first or len(own) < 2:
            return None
        return "beyond noise" if ttest_rel(own, first).pvalue < 0.05 else "within noise"

    verdicts = pl.Series([verdict(*pair) for pair in paired.select("value", "first").rows()], dtype=pl.String)
    table = paired.with_columns(
        difference=pl.col("value").list.mean() - pl.col("first").list.mean(), verdict=verdicts
    )
    return table.drop("value", "first").sort("task", "metric", maintain_order=True)


def _train(builder: Builder, variant: str, catalog: Catalog) -> list[Row]:
    direct.build(replace(builder, catalog=catalog), EVALUATION.name)
    epochs = sum(row.epochs for row in MixFacts.of(catalog.need(MIX)).table if row.source == GERMAN)
    results = (
        row
        for row in EvaluationFacts.of(catalog.need(EVALUATION)).results
        if row["checkpoint"] == ANNEALED.name
    )
    own = {"variant": variant, "seed": catalog.recipe.mix.seed, "german_epochs": epochs}
    return [own | {name: row[name] for name in ("task", "metric", "value")} for row in results]


def run_experiment(builder: Builder, name: str, recipe: str | None, settings: list[str]) -> Comparison:
    """Every variant gets the budget of the recipe's own mix, and is measured on that mix's held-out text."""
    experiment, home = load_experiment(name), builder.catalog.home
    variants = experiment.all_variants()

    def catalog(*more: str) -> Catalog:
        return Catalog(home, home.recipe(recipe, [*assignments(experiment.common), *settings, *more]))

    for changes in variants.values():  # a wrong key is refused before any work
        catalog(*assignments(changes))
    direct.build(replace(builder, catalog=(base := catalog())), MIX.name)
    mix = base.need(MIX)
    # A variant with little text repeats it more, rather than training less.
    alike = assignments(
        {
            "mix.budget": MixFacts.of(mix).tokens,
            "mix.max_epochs": 200,
            "evaluation.held_out_from": mix.fingerprint,
        }
    )
    results, failed = list[Row](), {}
    for variant, changes in variants.items():
        try:
            own = list[Row]()
            for seed in experiment.seeds:
                builder.report(f"variant {variant}, seed {seed}")
                own += _train(builder, variant, catalog(*alike, *assignments(changes), f"mix.seed={seed}"))
            results += own
        except ElmodError as error:  # such as a loss that diverges, which is a result of a search too
            failed[variant] = str(error)
    if not results:
        raise ElmodError(next(iter(failed.values())))
    table, stem = summarize(pl.DataFrame(results)), home.path / "experiments" / Path(name).stem
    shown = table.filter(metric=BITS_PER_BYTE)
    shown = shown.filter(task=_HEADLINE if _HEADLINE in shown["task"] else shown["task"][0])
    with publishing(plot := stem.with_suffix(".png")) as file:
        title = f"{stem.name}: bits per byte on {shown['task'][0]}, lower is better"
        file.write(
            plots.dots(
                title, dict(shown.select("variant", "mean").rows()), shown["spread"].fill_null(0).to_list()
            )
        )
    write_json(stem.with_suffix(".json"), {"summary": table.to_dicts(), "runs": results, "failed": failed})
    return Comparison(experiment.question, table.to_dicts(), failed, plot)
