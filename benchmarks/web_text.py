"""Fits and measures the junk filter and the starter scorer on random German web text.

    python -m benchmarks.web_text DATA [--write]

DATA is as for `benchmarks.filters`, with `text_de/` besides. Each of five folds is judged by models that
were fitted without it, and a site's pages share a fold. `--write` replaces the bundled models.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import polars as pl
from scipy.linalg import solve
from scipy.sparse import csr_matrix
from sklearn.metrics import roc_auc_score

from benchmarks.filters import reasons
from elmod_assets.cli.terminal import show_table
from elmod_assets.crawl.page.examples import read_pages
from elmod_assets.curate.junk import JunkModel, bundled_model, junk_of, model_file, running_text
from elmod_assets.quality.fit import FOLDS, calibration_of, figures_of, folds_of
from elmod_assets.quality.linear import Linear, load
from elmod_assets.quality.scorer import STARTER
from elmod_assets.recipe.curation import DocumentFilter
from elmod_assets.store.files import read_json, write_json
from elmod_assets.text.lines import measure_lines
from elmod_assets.text.normalize import language_of, normalized
from elmod_assets.text.traits import BUCKETS, FAMILY_BUCKETS, trait_matrix, weighted_traits

WEB, PAGES, REFERENCE = "web", "articles", "encyclopedias"
JUNK_KINDS = ["list", "spam", "translated", "adult"]
REFERENCE_SCORE = 3  # given to every encyclopedia article, unread
# How much each family of traits counts, and ridge regression's penalty.
JUNK_FAMILIES, JUNK_PENALTY = (0.5, 0.5, 0.5, 0.5), 1.0
SCORER_FAMILIES, SCORER_PENALTY = (0.5, 0.5, 0.3, 0.2), 0.3
GOOD_TEXT_WEIGHT = 0.3  # of a text that is not from the random web, in the junk filter
SUBJECTS = {
    "sex education": "sexu|geschlechtsverkehr|verhütung|pubertät|penis|vagina|kondom",
    "health": "krankheit|medikament|therapie|impfung",
    "religion": "religion|gebet|bibel|koran|muslim|jüdisch",
}
_NOTHING = np.empty(0)


def texts_in(data: Path) -> pl.DataFrame:
    def drawn(name: str, count: int) -> pl.DataFrame:
        return pl.read_ndjson(data / "text_de" / f"{name}.jsonl.gz").sample(count, seed=0).select("text")

    def german(name: str) -> pl.DataFrame:
        pages = read_pages(data / "pages" / f"{name}.jsonl.zst")
        return pl.DataFrame([{"url": p.url, "text": p.text} for p in pages if language_of(p.text) == "de"])

    sets = {
        WEB: pl.read_ndjson(data / "labels" / "web_de.jsonl.gz", infer_schema_length=None),
        PAGES: pl.read_ndjson(data / "labels" / "education_de.jsonl.gz"),
        REFERENCE: pl.concat([drawn("klexikon", 150), drawn("wikipedia_de", 100)]),
        "laws": drawn("laws", 60),
        "forums": german("forums"),
        "news": german("news_de"),
    }
    texts = pl.concat([own.with_columns(set=pl.lit(name)) for name, own in sets.items()], how="diagonal")
    return texts.with_columns(normalized(pl.col("text")), fold=folds_of(texts["url"]))


def _products(rows: csr_matrix) -> np.ndarray:
    """Returns `rows @ rows.T`. Frequent columns are faster as a dense matrix."""
    is_frequent = np.bincount(rows.indices, minlength=BUCKETS) > 50
    dense, sparse = rows[:, is_frequent].toarray(), rows[:, ~is_frequent]
    return dense @ dense.T + (sparse @ sparse.T).toarray()


def fit(
    rows: csr_matrix, targets: np.ndarray, importance: np.ndarray, families: tuple[float, ...], penalty: float
) -> JunkModel:
    """Ridge regression, with rare traits weighted up and each family scaled to its share."""
    rows, targets, importance = rows[importance > 0], targets[importance > 0], importance[importance > 0]
    texts = np.bincount(rows.indices, minlength=BUCKETS)
    scale = ((1 + np.log((1 + len(targets)) / (1 + texts))) * (texts > 1)).astype(np.float32)
    for family, share in enumerate(families):
        own = slice(family * FAMILY_BUCKETS, (family + 1) * FAMILY_BUCKETS)
        scale[own] *= np.sqrt(share / np.quantile(rows[:, own].power(2) @ scale[own] ** 2, 0.75))
    scaled = rows.multiply(scale).tocsr()
    duals = solve(
        _products(scaled) + 1 + np.diag(penalty / importance), targets.astype(float), assume_a="pos"
    )
    return (scale * (scaled.T @ duals)).astype(np.float32), float(duals.sum())


def junk_filter(texts: pl.DataFrame) -> tuple[JunkModel, np.ndarray]:
    """Returns the model and the held-out signals. An article scored 0 may be junk, and is left out."""
    running, folds = running_text(measure_lines(texts["text"]), texts.height), texts["fold"].to_numpy()
    rows, targets = trait_matrix(running["text"]), texts["kind"].is_in(JUNK_KINDS).fill_null(False).to_numpy()
    weight = pl.when(pl.col("set") == WEB).then(1).when(pl.col("score") == 0).then(0)
    importance = texts.select(weight.otherwise(GOOD_TEXT_WEIGHT)).to_series().to_numpy()
    held_out = np.zeros(texts.height)
    for fold in range(FOLDS):
        model = fit(rows, targets, importance * (folds != fold), JUNK_FAMILIES, JUNK_PENALTY)
        held_out[folds == fold] = junk_of(running.filter(folds == fold), model)
    return fit(rows, targets, importance, JUNK_FAMILIES, JUNK_PENALTY), held_out


def _scorer(model: JunkModel, calibration: np.ndarray) -> Linear:
    weights, bias = model
    return Linear("", 0, _NOTHING, weights[:, None], np.array([bias]), _NOTHING, calibration, True)


def starter_scorer(texts: pl.DataFrame) -> tuple[Linear, pl.DataFrame]:
    """Returns the scorer, and the labels with held-out `output`, `fwe_de` and that of their `half`."""
    texts = texts.filter(pl.col("set").is_in([WEB, PAGES, REFERENCE]))
    rows, folds = trait_matrix(texts["text"]), texts["fold"].to_numpy()
    targets, is_labelled = texts["score"].fill_null(REFERENCE_SCORE).to_numpy(), texts["score"].is_not_null()
    models = [fit(rows, targets, folds != fold, SCORER_FAMILIES, SCORER_PENALTY) for fold in range(FOLDS)]
    outputs = np.choose(folds, [rows @ weights + bias for weights, bias in models])
    # The encyclopedias count in the calibration too, or every text like theirs would get the highest score.
    labelled, scored = texts.with_columns(output=outputs).filter(is_labelled), []
    for fold, model in enumerate(models):
        own = labelled.filter(fold=fold)
        scorer = _scorer(model, calibration_of(outputs[folds != fold], targets[folds != fold]))
        halves = pl.Series([text[: len(text) // 2] for text in own["text"]])
        scored.append(own.with_columns(scorer.predict(own["text"]), half=scorer.predict(halves)))
    whole = fit(rows, targets, np.ones(texts.height), SCORER_FAMILIES, SCORER_PENALTY)
    return _scorer(whole, calibration_of(outputs, targets)), pl.concat(scored)


def _show_losses(texts: pl.DataFrame, by: pl.Expr, title: str) -> None:
    shares = {
        "as junk": pl.col("is_junk") & ~pl.col("by_others"),
        "dropped": pl.col("is_junk") | pl.col("by_others"),
    }
    table = texts.group_by(text=by).agg(
        pl.len(), **{name: (100 * share.mean()).round(1) for name, share in shares.items()}
    )
    show_table(table.drop_nulls().sort("text").to_dicts(), f"{title}, in percent")


def show_junk(texts: pl.DataFrame, signals: np.ndarray, profanity: list[str]) -> None:
    by_others = reasons(texts["text"].to_list(), "de", profanity, but="junk").is_not_null()
    texts = texts.with_columns(by_others=by_others, is_junk=signals > DocumentFilter().max_junk)
    kind, score = pl.col("kind"), pl.col("score")
    _show_losses(texts, pl.coalesce(kind, pl.format("articles scored {}", score), "set"), "By kind")
    _show_losses(texts, kind.is_in(JUNK_KINDS).replace_strict({True: "junk"}, default=None), "All junk")
    good = texts.filter((kind == "prose") | ((pl.col("set") == PAGES) & (score >= 1)))
    _show_losses(good, pl.col("topic"), "Web prose, and articles scored 1 or more")
    _show_losses(good, pl.col("url").str.extract(r"//[^/]+\.(at|ch|de)/"), "The same by country")


def show_unseen(data: Path, fitted: pl.Series, model: JunkModel) -> None:
    """On articles about subjects that filters tend to drop, and on sentences that people labelled."""

    def signals(texts: pl.Series) -> np.ndarray:
        return junk_of(running_text(measure_lines(texts), len(texts)), model)

    files = (data / "text_de" / f"{name}.jsonl.gz" for name in ("klexikon", "wikipedia_de"))
    articles = pl.concat(pl.read_ndjson(file).select(normalized(pl.col("text"))) for file in files)["text"]
    articles = articles.filter(~articles.is_in(fitted.implode()))
    for subject, words in SUBJECTS.items():
        own = articles.filter(articles.str.count_matches(f"(?i){words}") >= 5)
        print(
            f"{subject}: {(signals(own) > DocumentFilter().max_junk).sum()} of {len(own)} articles are junk"
        )
    sentences = pl.read_ndjson(data / "labels" / "sentences_de.jsonl.gz")
    auc = roc_auc_score(sentences["labels"] != "Clean", signals(sentences["text"]))
    print(f"Sentences with a fault: AUC {auc:.2f}")


def show_scores(scored: pl.DataFrame) -> None:
    for (name,), own in scored.group_by("set", maintain_order=True):
        is_good, scores = own["score"] >= 2, own["fwe_de"]
        gap = scores - own["half"]
        print(
            f"{name}: AUC {roc_auc_score(is_good, scores):.3f}; {is_good.mean():.1%} are labelled 2 or more, "
            f"and {(scores.filter(is_good) >= 2).mean():.0%} of those score so; {(scores >= 2).mean():.1%} "
            f"of all do. A text is {gap.mean():+.2f} above its first half, "
            f"{gap.abs().mean():.2f} apart on average"
        )


def show_cost(texts: pl.Series) -> None:
    lines, scorer, model = measure_lines(texts), load(STARTER / "scorer.npz"), bundled_model("de")
    weighted_traits(texts.head(1), model[0])
    started = time.process_time()
    junk_of(running_text(lines, len(texts)), model)
    scorer.predict(texts)
    print(f"Both models: {1000 * (time.process_time() - started) / len(texts):.2f} ms of CPU an article")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--write", action="store_true")
    arguments = parser.parse_args()
    texts, lists = texts_in(arguments.data), arguments.data.glob("lists/ldnoobw/??")
    ((weights, bias), signals), (scorer, scored) = junk_filter(texts), starter_scorer(texts)
    if arguments.write:
        np.savez_compressed(model_file("de"), weights=weights.astype(np.float16), bias=bias)
        scorer.save(STARTER / "scorer.npz")
        figures = figures_of(*(scored[name].to_numpy() for name in ("score", "output", "fwe_de")))
        write_json(STARTER / "figures.json", read_json(STARTER / "figures.json") | figures)
    show_junk(texts, signals, [entry for file in lists for entry in file.read_text().splitlines()])
    show_unseen(arguments.data, texts["text"], (weights, bias))
    show_scores(scored)
    show_cost(texts.filter(set=PAGES)["text"])


if __name__ == "__main__":
    main()
