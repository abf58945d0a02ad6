"""What the model sees of each run. No feature depends on a page's address or on a list of words."""

from typing import NamedTuple

import numpy as np

from elmod_assets.crawl.page import marks, regions
from elmod_assets.crawl.page.compiling import kernel
from elmod_assets.crawl.page.layout import Layout
from elmod_assets.crawl.page.regions import Floats, Regions, first_equal, regions_of, sums
from elmod_assets.crawl.page.runs import RUN
from elmod_assets.crawl.page.words import BUCKETS, Bags, Words, bags_of, read_words

# Each has a row of values, or several rows, with a column for each run.
Features = dict[str, np.ndarray]

_WITHIN = np.array(
    [
        *(marks.NAVIGATION, marks.ASIDE, marks.HEADER, marks.FOOTER, marks.MAIN, marks.ARTICLE, marks.FORM),
        *(marks.FIGURE, marks.CAPTION, marks.DIALOG, marks.NOSCRIPT, marks.DEFINITION, marks.HIDDEN),
        *(marks.ONLY_SEEN, marks.ONLY_SPOKEN, marks.PARAGRAPH, marks.ITEM, marks.QUOTE, marks.PRE),
        *(marks.CELL, marks.SMALL, marks.TIME),
    ]
)[:, None]
_PRECEDED_BY = np.array([marks.IMAGE, marks.CONTROL, marks.BREAK])[:, None]
_PAGE_HOLDS = np.array([marks.MAIN, marks.ARTICLE, marks.TITLE])[:, None]
BAGS = ("text", "near_names", "far_names")
_SHORTEST_PROSE = 40  # bytes of a run that don't count as prose


class Page(NamedTuple):
    """All that is known of a page before the model is asked."""

    headline: int  # a run
    sizes: Floats
    regions: Regions
    region_sizes: Floats
    region_runs: Floats
    features: Features
    bags: dict[str, Bags]


@kernel
def _topic_shares(words: Words, prose: Floats, title: Words) -> Floats:
    """Returns the share of each run's long words that other prose has, and that the page's title has."""
    spelling, buckets, is_long = words
    first_in = np.zeros(BUCKETS, np.int32)  # the only prose run that has the word, from 1; or -1 for several
    in_title = np.zeros(BUCKETS, np.bool_)
    for bucket in title.buckets:
        in_title[bucket] = True
    for index in range(len(spelling)):
        if prose[index] > 0:
            for bucket in buckets[spelling[index].words_start : spelling[index].words_end]:
                first_in[bucket] = index + 1 if first_in[bucket] in (0, index + 1) else -1
    shares = np.zeros((2, len(spelling)), np.float32)
    for index in range(len(spelling)):
        row, elsewhere, titled = spelling[index], 0, 0
        for at in range(row.words_start, row.words_end):
            if is_long[at] and first_in[buckets[at]] and first_in[buckets[at]] != index + 1:
                elsewhere += 1
            if is_long[at] and in_title[buckets[at]]:
                titled += 1
        shares[0, index], shares[1, index] = (
            elsewhere / (row.long_words + 0.5),
            titled / (row.long_words + 0.5),
        )
    return shares


def _title_words(title: str) -> Words:
    text, run = np.frombuffer(bytearray(title[:500].encode()), np.uint8), np.zeros(1, RUN)
    run["end"] = len(text)
    return read_words(text, run)


def _floats(values: np.ndarray) -> Floats:
    return values.astype(np.float32)


def describe(layout: Layout) -> Page:
    """Computes the features of each run. `layout` has at least one."""
    runs, nodes, words = layout.runs, layout.nodes, read_words(layout.text, layout.runs)
    spelling, around, areas = words.spelling, layout.around.take(runs["block"]), regions_of(layout)
    places, ones = np.arange(len(runs)), np.ones(len(runs), np.float32)
    sizes, linked = _floats(runs["end"] - runs["start"]), _floats(runs["linked"])
    first_copy = first_equal(np.ascontiguousarray(spelling["key"]))
    copies = np.bincount(first_copy)[first_copy]
    prose = np.maximum(sizes - linked - _SHORTEST_PROSE, 0) / _floats(copies)
    all_prose = prose.sum() + 1
    on_topic, in_title = _topic_shares(words, prose, _title_words(layout.title))
    level = np.where(around["heading"], nodes["number"][around["heading"]], 0)
    # The headline is the run that is most like the page's title, with headings preferred.
    title_likeness = in_title * np.minimum(spelling["long_words"], 4)
    headline = np.argmax(title_likeness + np.where(level == 1, 3, 0) + np.where(level > 0, 1, 0))
    prose_so_far = np.cumsum(prose)
    region_sizes, region_runs = sums(sizes, areas) + 1, sums(ones, areas)
    depths = nodes["depth"][runs["block"]]
    starts, ends = areas.starts[regions.BRANCHES], areas.ends[regions.BRANCHES]
    features = {
        "size": sizes,
        "words": spelling["words"],
        "sentences": spelling["sentences"],
        "lines": spelling["lines"],
        "ending": spelling["ending"],
        **{
            name: runs[name] / sizes
            for name in ("linked", "linked_into_page", "bold", "italic", "control", "code")
        },
        **{name: spelling[name] / sizes for name in ("capitals", "digits", "commas", "symbols")},
        "capitalized": spelling["capitalized"] / (spelling["words"] + 0.5),
        "heading_level": level,
        "in_data_table": around["table"] > 0,
        "within": runs["within"] & _WITHIN > 0,
        "preceded_by": runs["preceded_by"] & _PRECEDED_BY > 0,
        "page_holds": np.repeat(nodes["holds"][0] & _PAGE_HOLDS > 0, len(runs), axis=1),
        "page_prose": all_prose * ones,
        "page_runs": len(runs) * ones,
        "copies": copies,
        "since_first_copy": places - first_copy,
        "on_topic": on_topic,
        "in_title": in_title,
        "place": places / len(runs),
        "runs_from_headline": places - headline,
        "prose_from_headline": (prose_so_far - prose - prose_so_far[headline]) / all_prose,
        "branch_has_headline": ((starts <= headline) & (headline < ends)).sum(axis=0),
        "place_in_branch": (places - starts[:2]) / (ends[:2] - starts[:2]),
        "deeper_than_prose": depths - depths @ prose / all_prose,
        "nodes_before": runs["first_node"] - np.append(0, runs["last_node"][:-1]),
        "next_heading_level": np.append(level[1:], 0),
        "region_runs": region_runs,
        "region_mean_size": region_sizes / (region_runs + 0.01),
        "region_linked": sums(linked, areas) / region_sizes,
        "region_prose": sums(prose, areas) / all_prose,
        "region_repeated": sums(_floats(copies > 1), areas) / (region_runs + 0.01),
    }
    return Page(int(headline), sizes, areas, region_sizes, region_runs, features, bags_of(layout, words))


def of_word_scores(page: Page, scores: dict[str, Floats]) -> Features:
    """Returns features of what the linear models make of each run's bags, and of those in its regions."""
    text, near, far = scores["text"], scores["near_names"], scores["far_names"]
    section_starts = page.regions.starts[regions.NAMES.index("section")]
    return {
        **scores,
        "far_names_against_page": far - far @ page.sizes / page.sizes.sum(),
        "heading_text": text[section_starts],
        "branch_first_text": text[page.regions.starts[:2]],
        "region_text": sums(text * page.sizes, page.regions) / page.region_sizes,
        "region_near_names": sums(near, page.regions) / (page.region_runs + 0.01),
    }


def of_guess(page: Page, guess: Floats) -> Features:
    """Returns features of how much of each run's regions the last pass would keep."""
    kept = guess * page.sizes
    kept_in_regions, all_kept = sums(kept, page.regions), kept.sum() + 1
    return {
        "guess": guess,
        "page_kept": np.full(len(guess), all_kept),
        "guess_against_page": guess - guess @ kept / all_kept,
        "region_kept": kept_in_regions / page.region_sizes,
        "region_share_of_kept": kept_in_regions / all_kept,
        "region_guess": sums(guess, page.regions) / (page.region_runs + 0.01),
    }


def as_matrix(*groups: Features) -> Floats:
    """Returns a row for each feature, and a column for each run."""
    arrays = [rows for features in groups for rows in features.values()]
    runs = arrays[0].shape[-1]
    return np.concatenate(arrays, axis=None, dtype=np.float32).reshape(-1, runs)  # quicker than np.vstack
