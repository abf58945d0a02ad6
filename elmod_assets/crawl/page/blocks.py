"""A page's blocks, and the main text that the kept ones make."""

from typing import NamedTuple

from elmod_assets.crawl.page.choice import REASONS, Choice, choose
from elmod_assets.crawl.page.features import describe
from elmod_assets.crawl.page.layout import Layout
from elmod_assets.crawl.page.markdown import Writer
from elmod_assets.crawl.page.model import Model


class Block(NamedTuple):
    text: str  # Markdown, neither normalized nor masked
    kept: bool
    reason: str  # one of `choice.REASONS`
    score: float  # the model's probability that it is main text
    threshold: float  # the page's


def _choice(layout: Layout, model: Model) -> Choice:
    page = describe(layout)
    return choose(layout, page, model.scores(page))


def all_blocks(layout: Layout, model: Model) -> list[Block]:
    if not len(layout.runs):
        return []
    choice = _choice(layout, model)
    # A list item's marker goes to its first block. One that is left out must not take it from a kept one.
    kept_writer, other_writer = Writer(layout), Writer(layout)
    rows = choice.blocks[["start", "end", "reason", "score"]].tolist()
    blocks = []
    for (start, end, reason, score), kept in zip(rows, choice.kept.tolist(), strict=True):
        writer = kept_writer if kept else other_writer
        if text := writer.block(start, end):
            blocks.append(Block(text, kept, REASONS[reason], score, choice.threshold))
    return blocks


def main_text(layout: Layout, model: Model) -> str:
    if not len(layout.runs):
        return ""
    choice, writer = _choice(layout, model), Writer(layout)
    blocks, kept = choice.blocks, choice.kept
    texts = map(writer.block, blocks["start"][kept].tolist(), blocks["end"][kept].tolist(), strict=True)
    return "\n\n".join(filter(None, texts))
