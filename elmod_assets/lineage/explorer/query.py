"""A question to the corpus browser: read from the address, and written as SQL."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Self

from elmod_assets.crawl.urls import host_and_path
from elmod_assets.errors import BadRequest
from elmod_assets.lineage.explorer import thresholds
from elmod_assets.lineage.explorer.columns import REACHED_FILTERS, SCORE, WORDS
from elmod_assets.lineage.explorer.index import Pages
from elmod_assets.lineage.sql_text import literal, quoted
from elmod_assets.lineage.views import target_sources
from elmod_assets.store.stage import Catalog

PAGE = 25
RANDOM = "random"
INPUT_ORDER = 'crawl, file, "offset"'
LAST_PAGE = 400  # a later one would need the sorting of all before it
SHOWN = ("doc_id", "crawl", "url", "kept", "stage", "reason", SCORE, "topic", WORDS)
_VERDICTS = {"kept": "kept", "dropped": "NOT kept", "all": None}
_BOUNDS = {"from": ">=", "below": "<"}
_NAMES = {*"show crawl topic domain reason sort order seed page setting to change".split()}


def tidied(given: Mapping[str, str]) -> dict[str, str]:
    """Drops a form's empty fields, and turns `signal`, `from` and `below` into `from.SIGNAL` and so on."""
    found = {name: value.strip() for name, value in given.items() if value.strip()}
    bounds = {bound: found.pop(bound) for bound in _BOUNDS if bound in found}
    if signal := found.pop("signal", None):
        found |= {f"{bound}.{signal}": value for bound, value in bounds.items()}
    elif bounds:
        raise BadRequest("Choose the signal that the range is for.")
    return found


def _whole_number(arguments: Mapping[str, str], name: str, most: int) -> int:
    given = arguments.get(name, "1")
    if not (given.isdecimal() and len(given) < 19 and 1 <= int(given) <= most):
        raise BadRequest(f"{name} must be a whole number from 1 to {most:,}, but is {given}.")
    return int(given)


def _choice(arguments: Mapping[str, str], name: str, choices: list[str], default: str) -> str:
    if (given := arguments.get(name, default)) not in (*choices, default):
        raise BadRequest(f"{name} cannot be {given}; choose one of {', '.join(choices)}.")
    return given


def _domain_condition(given: str) -> str:
    """Returns the SQL that picks a domain and its subdomains, in both spellings of a name with umlauts."""
    host = host_and_path(given)[0]
    try:
        names = dict.fromkeys((host, host.encode().decode("idna")))
    except UnicodeError:
        names = {host: None}
    either = (f"domain = {literal(name)} OR suffix(domain, {literal('.' + name)})" for name in names)
    return f"({' OR '.join(either)})"


def _threshold_conditions(arguments: Mapping[str, str], catalog: Catalog, pages: Pages) -> Iterator[str]:
    """Yields the SQL that picks the documents which would `change` if `setting` were moved `to` a value."""
    threshold = thresholds.named(catalog, pages, arguments.get("setting"))
    table = "pages"
    if pages.sources != target_sources(catalog):  # the views have more than the threshold applies to
        scope = f"crawl IN ({', '.join(map(literal, pages.sources))})"
        table = f"(FROM pages WHERE {scope})"
        yield scope
    by_change = threshold.conditions(threshold.parse(arguments.get("to", "")), table)
    yield REACHED_FILTERS
    yield by_change[_choice(arguments, "change", list(by_change), "lost")]


def _conditions(arguments: Mapping[str, str], catalog: Catalog, pages: Pages) -> Iterator[str]:
    """Yields the SQL for each argument that narrows the query, and refuses an unknown argument."""
    for name, given in arguments.items():
        bound, _, column = name.partition(".")
        if name in ("crawl", "topic", "reason"):
            yield f"{name} = {literal(given)}"
        elif name == "domain":
            yield _domain_condition(given)
        elif bound in _BOUNDS and column in pages.measures:
            yield f"{quoted(column)} {_BOUNDS[bound]} {literal(thresholds.number(given, name))}"
        elif bound in _BOUNDS:
            raise BadRequest(f"There is no signal {column}; these have {', '.join(pages.measures)}.")
        elif name not in _NAMES:
            raise BadRequest(f"The browser knows no {name}.")
    if arguments.keys() & {"setting", "to", "change"}:
        yield from _threshold_conditions(arguments, catalog, pages)


@dataclass(frozen=True)
class Query:
    """The address's arguments, and the clauses of SQL that they stand for."""

    arguments: dict[str, str]
    show: str
    where: str
    order: str
    page: int
    measures: list[str]  # those that it narrows or sorts by, beside the score and the words

    @classmethod
    def of(cls, arguments: dict[str, str], catalog: Catalog, pages: Pages) -> Self:
        if any("\0" in given for given in arguments.values()):
            raise BadRequest("The address holds a null character.")
        usual = "all" if arguments.keys() & {"reason", "setting"} else "kept"
        show = _choice(arguments, "show", list(_VERDICTS), usual)
        conditions = [_VERDICTS[show], *_conditions(arguments, catalog, pages)]
        sort = _choice(arguments, "sort", [RANDOM, *pages.measures], "")
        direction = _choice(arguments, "order", ["asc", "desc"], "desc").upper()
        order = INPUT_ORDER
        if sort == RANDOM:
            order = f"hash(draw, {_whole_number(arguments, 'seed', 10**9)})"
        elif sort:
            order = f"{quoted(sort)} {direction} NULLS LAST, draw"
        where = "\n    AND ".join(dict.fromkeys(filter(None, conditions))) or "true"
        page = _whole_number(arguments, "page", LAST_PAGE)
        named = [*(name.partition(".")[2] for name in arguments), sort]
        measures = [name for name in dict.fromkeys(named) if name in pages.measures and name not in SHOWN]
        return cls(arguments, show, where, order, page, measures)

    @property
    def limit(self) -> str:
        return f"LIMIT {PAGE} OFFSET {PAGE * (self.page - 1)}"

    @property
    def columns(self) -> str:
        return ", ".join([*SHOWN, *map(quoted, self.measures)])

    @property
    def sql(self) -> str:
        return f"SELECT {self.columns}\nFROM pages\nWHERE {self.where}\nORDER BY {self.order}\n{self.limit}"

    def changed(self, **changes: object) -> dict[str, object]:
        """Returns the address's arguments for the first page of a similar query. None takes one out."""
        arguments = self.arguments | {"page": None} | changes
        return {name: value for name, value in arguments.items() if value is not None}
