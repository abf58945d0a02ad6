"""Fitting the model that scores a page's runs."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

import lightgbm
import numpy as np
import tldextract
import xxhash
from scipy import sparse
from sklearn.linear_model import LogisticRegression

from elmod_assets.crawl.page import labels
from elmod_assets.crawl.page.clutter import with_clutter
from elmod_assets.crawl.page.examples import Example
from elmod_assets.crawl.page.features import BAGS, Page, describe
from elmod_assets.crawl.page.layout import read_layout
from elmod_assets.crawl.page.markdown import run_texts
from elmod_assets.crawl.page.model import LEAF, TREE_NODE, Model, later_matrix, predict
from elmod_assets.crawl.page.parsing import parse
from elmod_assets.crawl.page.regions import Floats
from elmod_assets.crawl.page.scanning import Integers
from elmod_assets.crawl.page.tidy import tidy
from elmod_assets.crawl.page.words import BUCKETS, Bags
from elmod_assets.errors import ElmodError
from elmod_assets.recipe.curation import Extract

_FOLDS = 4
_LEAST_FOUND = 0.7  # of a main text's words in its page; with fewer, a script wrote the text
_EXTRA_WORDS = 4  # added to each run's, since a stray line harms more than its words tell
_SNIPPET_WEIGHT = 0.05  # a page's whole main text weighs 1
_SAMPLED_WEIGHT = 0.01  # lighter runs are sampled, and then stand for the others
_REGULARIZATION = 0.5
_FIRST_TREES, _SECOND_TREES, _ADAPTING_TREES = 80, 120, 60
_BOOSTING = {
    "objective": "cross_entropy",
    "learning_rate": 0.13,
    "num_leaves": 36,
    "min_data_in_leaf": 80,
    "feature_fraction": 0.4,
    "extra_trees": True,
    "lambda_l2": 50,
    "max_bin": 63,
    "boost_from_average": False,
    "use_missing": False,
    "deterministic": True,
    "force_col_wise": True,
    "verbose": -1,
}


@dataclass(frozen=True)
class Labelled:
    """A page, and the sample of its runs that is learned from."""

    page: Page
    site: str
    runs: Integers
    targets: Floats
    weights: Floats


@cache
def _domains() -> tldextract.TLDExtract:
    return tldextract.TLDExtract(suffix_list_urls=(), cache_dir=None)


def site_of(url: str) -> str:
    """Returns the domain's own name, so that a site's subdomains and countries count as one."""
    return _domains()(url.lower()).domain or url


def label(example: Example) -> Labelled | None:
    """Returns the page with a target and a weight for a sample of its runs.

    Returns None for a page that extraction drops, or whose label does not fit it.
    """
    tidied, limits = tidy(with_clutter(example).html), Extract()
    if tidied.nesting > limits.max_nesting or tidied.attributes > limits.max_attributes:
        return None
    layout = read_layout(parse(tidied.html, tidied.has_formulas))
    if not len(layout.runs):
        return None
    page, texts = describe(layout), run_texts(layout)
    if example.text is None:
        targets = labels.from_snippets(texts, example.snippets.wanted, example.snippets.unwanted)
        weights = np.full(len(texts), _SNIPPET_WEIGHT)
    else:
        targets, words = labels.from_text(texts, example.text), page.features["words"]
        main_words = len(labels.words_of(example.text))
        if not main_words or np.nansum(targets * words) < _LEAST_FOUND * main_words:
            return None
        weights = np.minimum((words + _EXTRA_WORDS) / (main_words + 100), 0.3)
    draws = np.random.default_rng(xxhash.xxh64_intdigest(example.html)).random(len(texts))
    runs = np.flatnonzero(~np.isnan(targets) & (draws * _SAMPLED_WEIGHT < weights))
    if not len(runs):
        return None
    weights = np.maximum(weights[runs] / _SAMPLED_WEIGHT, 1)
    return Labelled(page, site_of(example.url), runs, targets[runs], weights)


def _as_rows(bags: Bags) -> sparse.csr_array:
    """Returns a sparse row for each bag, scaled as `words.weigh` scales it."""
    sizes = np.diff(bags.offsets)
    values = np.repeat(np.maximum(sizes, 1) ** -0.5, sizes)
    return sparse.csr_array(
        (values, bags.buckets[: len(values)], bags.offsets.astype(np.int32)), (len(sizes), BUCKETS)
    )


def _fit_words(rows: sparse.csr_array, targets: Floats, weights: Floats) -> Floats:
    regression = LogisticRegression(alpha=_REGULARIZATION, solver="newton-cg", fit_intercept=False, tol=1e-5)
    return regression.fit(rows, targets > 0.5, weights).coef_[0].astype(np.float32)


def _fit_forest(
    matrix: Floats, targets: Floats, weights: Floats, trees: int, start: Floats | None = None
) -> np.ndarray:
    """Fits boosted trees, and returns their nodes in the form that `predict` takes."""
    data = lightgbm.Dataset(matrix, targets, weight=weights, init_score=start)
    nodes = []
    for tree in lightgbm.train(_BOOSTING, data, trees).dump_model()["tree_info"]:
        queue = [tree["tree_structure"]]
        for number, node in enumerate(queue):
            if "leaf_value" in node:
                nodes.append((number, LEAF, node["leaf_value"], 0))
            else:
                nodes.append((number, node["split_feature"], node["threshold"], len(queue)))
                queue += [node["left_child"], node["right_child"]]
    return np.array(nodes, TREE_NODE)


def _targets_and_weights(pages: list[Labelled]) -> tuple[Floats, Floats]:
    """Joins those of all pages. A site with many pages weighs less than as many sites with one."""
    per_site = Counter(page.site for page in pages)
    weights = np.concatenate([page.weights / per_site[page.site] ** 0.5 for page in pages])
    return np.concatenate([page.targets for page in pages]), weights


def _sampled(pages: list[Labelled], matrices: Iterable[Floats]) -> Floats:
    """Returns a row for each sampled run."""
    return np.vstack([matrix[:, page.runs].T for page, matrix in zip(pages, matrices, strict=True)])


def _fit_correction(
    pages: list[Labelled], first_matrices: list[Floats], odds: list[Floats], trees: int
) -> np.ndarray:
    """Fits a further pass of trees, which starts from the log-odds of the passes before."""
    matrix = _sampled(
        pages, map(later_matrix, (page.page for page in pages), first_matrices, odds, strict=True)
    )
    start = np.concatenate([page_odds[page.runs] for page, page_odds in zip(pages, odds, strict=True)])
    return _fit_forest(matrix, *_targets_and_weights(pages), trees, start)


def fit(pages: list[Labelled]) -> Model:
    """Fits a new model.

    Each part of it learns from what the part before says of sites that it was not fitted on.
    """
    sites = {site: number for number, site in enumerate(sorted({page.site for page in pages}))}
    folds = np.array([sites[page.site] % _FOLDS for page in pages])
    targets, weights = _targets_and_weights(pages)
    run_folds = np.repeat(folds, [len(page.runs) for page in pages])
    others = [np.flatnonzero(run_folds != fold) for fold in range(_FOLDS)]
    if len(sites) < _FOLDS or any(len(np.unique(targets[rows] > 0.5)) < 2 for rows in others):
        raise ElmodError(
            f"A new model needs main text and clutter from at least {_FOLDS} sites; give more pages, "
            "or leave out --from-scratch."
        )
    by_fold = {}
    for name in BAGS:
        bags = sparse.vstack([_as_rows(page.page.bags[name])[page.runs] for page in pages], "csr")
        by_fold[name] = [_fit_words(bags[rows], targets[rows], weights[rows]) for rows in others]
    unseen = [Model({name: by_fold[name][fold] for name in BAGS}, []) for fold in range(_FOLDS)]
    first_matrices = [unseen[fold].first_matrix(page.page) for page, fold in zip(pages, folds, strict=True)]
    matrix = _sampled(pages, first_matrices)
    forests = [_fit_forest(matrix[rows], targets[rows], weights[rows], _FIRST_TREES) for rows in others]
    odds = [predict(forests[fold], first) for first, fold in zip(first_matrices, folds, strict=True)]
    passes = [
        _fit_forest(matrix, targets, weights, _FIRST_TREES),
        _fit_correction(pages, first_matrices, odds, _SECOND_TREES),
    ]
    return Model({name: np.mean(by_fold[name], axis=0) for name in BAGS}, passes)


def adapt(model: Model, pages: list[Labelled]) -> Model:
    """Returns the model with one more pass, which corrects it on these pages."""
    first_matrices = [model.first_matrix(page.page) for page in pages]
    odds = [model.log_odds(page.page) for page in pages]
    return Model(
        model.word_weights, [*model.passes, _fit_correction(pages, first_matrices, odds, _ADAPTING_TREES)]
    )
