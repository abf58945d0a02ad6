"""A page's blocks, and the main text that the kept ones make."""

from itertools import pairwise
from typing import NamedTuple

from elmod_assets.crawl.page.choice import Choice, choose
from elmod_assets.crawl.page.features import describe
from elmod_assets.crawl.page.layout import Layout
from elmod_assets.crawl.page.markdown import Writer
from elmod_assets.crawl.page.model import Model


class Block(NamedTuple):
    text: str  # Markdown, neither normalized nor masked
    kept: bool
    score: float  # the model's probability that it is main text


def _choice(layout: Layout, model: Model) -> Choice:
    page = describe(layout)
    return choose(layout, model.scores(page), page.headline)


def all_blocks(layout: Layout, model: Model) -> list[Block]:
    if not len(layout.runs):
        return []
    choice, writer = _choice(layout, model), Writer(layout)
    texts = (writer.block(start, end) for start, end in pairwise(choice.bounds.tolist()))
    blocks = map(Block, texts, choice.kept.tolist(), choice.scores.tolist())
    return [block for block in blocks if block.text]


def main_text(layout: Layout, model: Model) -> str:
    if not len(layout.runs):
        return ""
    (bounds, _, kept), writer = _choice(layout, model), Writer(layout)
    texts = map(writer.block, bounds[:-1][kept].tolist(), bounds[1:][kept].tolist())
    return "\n\n".join(filter(None, texts))
