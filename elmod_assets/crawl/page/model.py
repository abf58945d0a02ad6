"""The model that scores a page's runs: linear models on bags of words, then passes of boosted trees."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
from scipy.special import expit

from elmod_assets.crawl.page import features
from elmod_assets.crawl.page.compiling import unchecked_kernel
from elmod_assets.crawl.page.features import Page
from elmod_assets.crawl.page.regions import Floats
from elmod_assets.crawl.page.words import weigh
from elmod_assets.errors import ElmodError
from elmod_assets.store.files import publishing

BUNDLED = Path(__file__).with_name("model.npz")
FORMAT = 1  # goes up when the features change
# A forest is an array of its trees' nodes. A node comes after its parent, and is numbered within its tree.
TREE_NODE = np.dtype(
    [
        ("number", np.int32),
        ("feature", np.int32),  # LEAF for a leaf
        ("value", np.float32),  # a leaf's share of the log-odds, or the highest value that goes left
        ("left", np.int32),  # the right child has the next number
    ]
)
LEAF = -1
_BATCH = 512  # runs whose features fit into the processor's cache


@unchecked_kernel
def predict(forest: np.ndarray, matrix: Floats) -> Floats:
    """Returns the sum of the trees for each column of the matrix.

    All runs go through a tree together, node by node. That needs no branch, so it compiles to vector code.
    """
    count = matrix.shape[1]
    totals, reached = np.zeros(count, np.float32), np.zeros(count, np.int32)
    leaves = np.zeros(len(forest), np.float32)
    for start in range(0, count, _BATCH):
        total, node_of = totals[start : start + _BATCH], reached[start : start + _BATCH]
        for index in range(len(forest)):
            node = forest[index]
            number, value, left = node.number, node.value, node.left
            if node.feature == LEAF:
                leaves[number] = value
            else:
                values = matrix[node.feature][start : start + _BATCH]
                for run in range(len(node_of)):
                    child = np.int32(left + 1 if values[run] > value else left)
                    # A child's number is above its parent's. A plain `if` would compile to a masked
                    # store, which takes three times as long on some processors.
                    node_of[run] = max(node_of[run], child if node_of[run] == number else np.int32(0))
            ends_tree = index + 1 == len(forest) or forest[index + 1].number == 0
            if ends_tree:
                for run in range(len(node_of)):
                    total[run] += leaves[np.uint32(node_of[run])]
                    node_of[run] = 0
    return totals


@dataclass(frozen=True)
class Model:
    """Each pass but the first sees what the one before made of the whole page, and corrects it."""

    word_weights: dict[str, Floats]  # for each kind of bag
    passes: list[np.ndarray]

    def first_matrix(self, page: Page) -> Floats:
        """Returns the features that every pass sees: a row for each feature, and a column for each run."""
        scores = {name: weigh(bags, self.word_weights[name]) for name, bags in page.bags.items()}
        return features.as_matrix(page.features, features.of_word_scores(page, scores))

    def log_odds(self, page: Page) -> Floats:
        first = self.first_matrix(page)
        odds = predict(self.passes[0], first)
        for forest in self.passes[1:]:
            odds += predict(forest, later_matrix(page, first, odds))
        return odds

    def scores(self, page: Page) -> Floats:
        """Returns, for each run, the probability that it is main text."""
        return expit(self.log_odds(page))

    def save(self, path: Path) -> None:
        arrays = {f"words_{name}": weights.astype(np.float16) for name, weights in self.word_weights.items()}
        arrays |= {f"pass_{number}": forest for number, forest in enumerate(self.passes)}
        with publishing(path) as file:
            np.savez_compressed(file, allow_pickle=False, format=FORMAT, **arrays)


def later_matrix(page: Page, first: Floats, log_odds: Floats) -> Floats:
    """Returns the first matrix, and below it features of what the passes so far would keep."""
    return features.as_matrix({"first": first}, features.of_guess(page, expit(log_odds)))


def load_model(location: str | None) -> Model:
    """Returns the model in that file, or the bundled one."""
    path = Path(location) if location else BUNDLED
    try:
        return _read(path, path.stat().st_mtime_ns)
    except FileNotFoundError:
        raise ElmodError(f"{path} does not exist; check extract.model.") from None
    except OSError, ValueError, KeyError, TypeError, EOFError, BadZipFile:
        raise ElmodError(
            f"{path} is no extraction model of this version; write one with `elmod fit-extractor`."
        ) from None


@cache
def _read(path: Path, _modified: int) -> Model:
    with np.load(path) as arrays:
        if arrays["format"] != FORMAT:
            raise ValueError
        weights = {name: arrays[f"words_{name}"].astype(np.float32) for name in features.BAGS}
        return Model(weights, [arrays[name] for name in arrays if name.startswith("pass_")])
