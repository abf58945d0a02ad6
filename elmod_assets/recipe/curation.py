"""Settings of the stages from a file list to a masked, deduplicated corpus."""

import re
from typing import Annotated, Literal, Self, get_args

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from elmod_assets.recipe.fields import (
    Call,
    Entries,
    Location,
    Locations,
    Names,
    Settings,
    Share,
    is_unset,
    without_nulls,
)


class Download(Settings):
    attempts: PositiveInt = 12  # in a row without progress, before a file counts as bad
    first_wait_seconds: PositiveFloat = 2  # doubles with each attempt, with jitter
    max_wait_seconds: PositiveFloat = 300  # the longest wait between two attempts
    pause_seconds: PositiveFloat = 300  # how long every worker rests after a 403
    timeout_seconds: PositiveFloat = 60  # of one request that makes no progress


class Crawl(Settings):
    index_url: Location = "https://index.commoncrawl.org/collinfo.json"  # the list of crawls
    data_url: Location = "https://data.commoncrawl.org"  # holds crawl-data/; a URL or a folder
    start_with: Names = []  # while a home has no crawl of its own: ids, sample, latest or all
    last: str | None = None  # crawls after this id are not part of `all` or `latest`, nor built by the sensor
    exclude: Names = []  # crawls of the home that are left out of everything
    max_files: PositiveInt | None = None  # spread evenly over the crawl
    max_bad_files: NonNegativeInt = 0  # unreadable files that a crawl may have and still be used
    poll_seconds: PositiveInt = 3600  # between two looks at index_url
    run_attempts: PositiveInt = 3  # runs that a sensor launches for one crawl
    licence: str | None = None  # of crawls made from your own files, for the data card
    inbox: Location | None = None  # each file or folder that appears here becomes a crawl
    inbox_settle_seconds: PositiveInt = 60  # how long its files must stay unchanged first


class Reading(Settings):
    """How files of text that is already extracted become documents."""

    text_column: str = "text"  # of JSONL, Parquet and Arrow files, in any letter case
    split: Literal["file", "line", "blank_line"] = "file"  # what one document of a plain text file is
    max_documents: PositiveInt | None = None  # read from each file


class Extract(Reading):
    max_page_bytes: PositiveInt = 16 << 20  # Common Crawl cuts pages at 5 MiB
    max_nesting: PositiveInt = 1024  # elements open at once; browsers stop at 512
    max_attributes: PositiveInt = 1024  # of one element
    min_markers: NonNegativeInt = 3  # different marker words that a page needs to be worth parsing
    trim_boilerplate: bool = True  # chooses blocks and writes Markdown; false is Resiliparse's main content
    model: Location | None = None  # a file from `elmod fit-extractor`, in place of the bundled one


class LineFilter(Settings):
    enabled: bool = True  # whether lines are cut and the line rules drop documents
    max_digit_share: Share = 0.99  # of a line's letters and digits
    max_capital_share: Share = 0.5  # of a line's letters, together with max_capital_words
    max_capital_words: NonNegativeInt = 1  # a line with more, and with over max_capital_share, is in capitals
    capital_word_letters: PositiveInt = 4  # shorter words in capitals are abbreviations
    short_line_words: PositiveInt = 1  # a line of at most this many words is short
    short_run_lines: PositiveInt = 3  # this many short lines in a row are cut
    keywords: dict[str, Names] = {}  # trigger word -> companions
    keyword_line_words: PositiveInt = 60  # longest line that a trigger with a companion cuts
    trigger_line_words: PositiveInt = 4  # longest line that a trigger without companions cuts
    max_repeated_share: Share = 0.25  # of a document's words; without spare_structure, of its lines
    max_cut_share: Share = 0.1  # of a document's words
    max_clutter_share: Share = 0.3  # of a document's words, in lines that look like clutter, cut or not


class DocumentFilter(Settings):
    enabled: bool = True  # whether these rules drop documents
    min_words: NonNegativeInt = 50  # after the line cuts
    min_mean_word_length: float = 3  # in characters
    max_mean_word_length: float = 19  # in characters
    min_letter_word_share: Share = 0.8  # of its words that have a letter
    min_stop_word_share: Share = 0.02  # of its words that are among stop_words
    min_stop_words: NonNegativeInt = 0  # how often stop_words occur
    max_bullet_share: Share = 0.9  # of its words in bare list items; without spare_structure, of its lines
    max_ellipsis_share: Share = 0.3  # of its lines that have an ellipsis
    max_garbled_share: Share = 0.01  # wrongly decoded characters per word
    max_dialect_share: Share = 0.05  # of its words that are among dialect_words
    max_junk: Share = 0.45  # what junk_model says of it, from 0 to 1
    junk_model: Literal["de"] | None = None  # a bundled model's language; without one, no text is junk
    stop_words: Names = []  # the language's most common words
    dialect_words: Names = []  # words of neighbouring dialects that the language lacks


class UrlFilter(Settings):
    enabled: bool = True  # whether the blocklist applies
    honour_opt_outs: bool = True  # whether pages that reserve text and data mining are dropped


class ProfanityFilter(Settings):
    enabled: bool = True  # whether this rule drops documents
    max_share: Share = 0.005  # of a document's words that are in lists.profanity
    harmless: Names = []  # list entries that are ordinary words in this language


class Filters(Settings):
    # Whether the rules know tables, lists, code and formulas, and cut only what says nothing.
    # Without it, they treat every line alike, as the paper does.
    spare_structure: bool = True
    line: LineFilter = LineFilter()
    document: DocumentFilter = DocumentFilter()
    url: UrlFilter = UrlFilter()
    profanity: ProfanityFilter = ProfanityFilter()
    keep_only_rejects: bool = (
        False  # for experiments: what the line and document rules drop, and nothing else
    )


class Blocklist(Settings):
    # A folder or archive in UT1's layout. Null, said outright, means no UT1 list.
    source: Location | None = "https://dsi.ut-capitole.fr/blacklists/download/blacklists.tar.gz"
    # UT1's, whose pages are dropped.
    categories: Names = ["adult", "fakenews", "gambling", "malware", "phishing", "publicite"]
    own_lists: Locations = []  # files with one domain or URL prefix a line


_LDNOOBW = "https://raw.githubusercontent.com/LDNOOBW/List-of-Dirty-Naughty-Obscene-and-Otherwise-Bad-Words"


class Robots(Settings):
    """Opt-outs in robots.txt. They count where filters.url.honour_opt_outs is on."""

    # Which of Common Crawl's files of records are read. max_files: as many as the crawl's files of pages.
    published: Literal["max_files", "all", "none"] = "max_files"
    files: Locations = []  # WARC files, or rows with `url`, `text` and perhaps `date`
    agents: Names = [  # a page that one of these may not fetch is dropped
        "GPTBot",
        "ClaudeBot",
        "anthropic-ai",
        "CCBot",
        "Google-Extended",
        "Applebot-Extended",
        "Meta-ExternalAgent",
        "Bytespider",
        "AI2Bot",
        "cohere-training-data-crawler",
        "Diffbot",
        "PanguBot",
    ]


class Lists(Settings):
    blocklist: Blocklist = Blocklist()
    robots: Robots = Robots()
    # Files with a word or phrase on each line.
    profanity: Locations = [f"{_LDNOOBW}/master/de", f"{_LDNOOBW}/master/en"]
    exclude: Entries = []  # domains and URL prefixes, or files of them, taken out of built crawls too


class Dedup(Settings):
    scope: Literal["all", "crawl"] = "all"  # against everything earlier in the language, or within a crawl
    shingle_words: PositiveInt = 5  # the length of the word sequences that near copies share
    permutations: PositiveInt = 128  # of a MinHash signature
    bands: PositiveInt = 16  # two documents are candidates if they agree in one band
    rows: PositiveInt = 8  # permutations in a band
    min_similarity: Share = 0.8  # that two candidates' signatures must show; 0 takes every candidate
    min_passage_bytes: Annotated[int, Field(ge=100, le=2000)] | None = 500  # null leaves them in
    memory_mb: Annotated[int, Field(ge=16)] = 2048  # for each task

    @model_validator(mode="after")
    def _bands_fit(self) -> Self:
        if self.bands * self.rows > self.permutations:
            raise ValueError(f"{self.bands} bands of {self.rows} rows need more permutations than there are")
        return self


Entity = Literal[
    "email",
    "phone",
    "iban",
    "credit_card",
    "ip",
    "secret",
    "tax_id",
    "ahv_number",
    "pension_number",
    "health_insurance_number",
    "id_card",
    "account_number",
]


class OwnMask(Settings):
    """What it finds is replaced by its name in capitals, such as <CUSTOMER>. It has one of these two."""

    pattern: str | None = None  # a regular expression, as Python reads it
    call: Call | None = None  # a function from a text to a list of (start, end)

    @model_validator(mode="after")
    def _has_one_way(self) -> Self:
        if bool(self.pattern) == bool(self.call):
            raise ValueError("it should have either `pattern` or `call`")
        try:
            re.compile(self.pattern or "")
        except re.PatternError as error:
            raise ValueError(f"its pattern is no regular expression ({error})") from None
        return self


MaskName = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_]{0,39}$")]


class Masking(Settings):
    entities: list[Entity] = list(get_args(Entity))  # the built-in ones that are masked in text and metadata
    own: Annotated[dict[MaskName, OwnMask], BeforeValidator(without_nulls)] = Field({}, exclude_if=is_unset)


class Decontamination(Settings):
    enabled: bool = True  # whether documents that hold a benchmark's item are dropped
    ngram_words: Annotated[int, Field(ge=5)] = 13  # the least overlap that drops a document
    min_item_words: Annotated[int, Field(ge=5)] = 8  # in the sequences that are compared
    min_overlap: Share = 0.5  # share of an item's sequences that a document must hold
    also: Locations = []  # files of items that `evaluation.tasks` does not name
