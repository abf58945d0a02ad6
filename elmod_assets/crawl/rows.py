"""From the rows of a data set to records: the text, where it is from, and all other columns as metadata."""

import json
import math
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import UTC, date, datetime, time
from decimal import Decimal
from email.utils import parsedate_to_datetime
from itertools import product
from typing import Any

from elmod_assets.crawl.locations import Opener
from elmod_assets.crawl.record import Record
from elmod_assets.crawl.stretches import Stretch
from elmod_assets.crawl.tables import Row, encodable, place_name, read_values, sized, with_plain_names
from elmod_assets.errors import BadFile
from elmod_assets.recipe.curation import Extract

# As FineWeb, HPLT, OSCAR, mC4, DCLM, Dolma, RedPajama and the Reddit dumps name them; the first one counts.
_URLS = ("url", "warc-target-uri", "u")
_DATES = ("date", "warc-date", "ts", "timestamp", "date_download", "created", "created_utc", "created_at")
_IDS = ("id", "source_id", "doc_id", "warc-record-id")
_NESTS = ("metadata", "meta", "warc_headers")
_PANDAS_INDEX = "__index_level_0__"
_COMPACT_DATE = re.compile(r"((?:19|20)\d{6})(\d{6})?")
_EPOCH = re.compile(r"\d{9,19}(\.\d+)?")  # from 1973 on, in seconds or any thousandth of them
_MAIL_DATE = re.compile(r"[A-Z][a-z]{2}, ")  # as in HTTP headers and feeds
_MOST_EPOCH_SECONDS = 10**11
_MOST_UNUSABLE = 100_000  # rows at a file's start, after which it is not read to its end


def iso_date(value: object) -> str | None:
    """Returns a day, or a time in UTC. A time without a zone is taken to be in UTC."""
    text = str(value).strip()
    if compact := _COMPACT_DATE.fullmatch(text):
        text = "T".join(filter(None, compact.groups()))
    elif _EPOCH.fullmatch(text):
        seconds = float(text)
        while seconds >= _MOST_EPOCH_SECONDS:
            seconds /= 1000
        text = datetime.fromtimestamp(seconds, UTC).isoformat()
    elif _MAIL_DATE.match(text):
        with suppress(ValueError):
            text = parsedate_to_datetime(text).isoformat()
    text = re.sub(r"^(\d\d)\.(\d\d)\.(\d{4})\b", r"\3-\2-\1", text)
    text = re.sub(r"^(\d{4})/(\d\d)/", r"\1-\2-", text).removesuffix(" UTC")
    with suppress(ValueError):
        return date.fromisoformat(text).isoformat()
    with suppress(ValueError, OverflowError):
        moment = datetime.fromisoformat(text)
        moment = moment.astimezone(UTC) if moment.tzinfo else moment
        return moment.replace(tzinfo=None).isoformat(timespec="seconds") + "Z"
    return None


def _as_json(value: Any) -> Any:
    """Returns the value in JSON's types, or None if it has no such form.

    Nulls are left out of an object, since Parquet adds one for each missing key.
    """
    match value:
        case str() | int() | None:
            return value
        case float() | Decimal():
            return float(value) if math.isfinite(value) else None
        case dict():
            return {
                str(key): converted
                for key, cell in value.items()
                if (converted := _as_json(cell)) is not None
            }
        case list() | tuple():
            return [_as_json(item) for item in value]
        case bytes():
            with suppress(UnicodeDecodeError):
                return value.decode()
            return None
        case date() | time():
            return value.isoformat()
    return str(value)


def _origins(row: Row) -> list[Row]:
    """Returns the row, and the objects in it that may say where it is from. Some are stored as JSON text."""
    places = [row]
    for name in _NESTS:
        if isinstance(nested := row.get(name), str) and nested.startswith("{"):
            with suppress(ValueError):
                nested = _as_json(json.loads(nested))
        if isinstance(nested, dict):
            row[name] = with_plain_names(nested)
            places += _origins(row[name])
    return places


def _take(places: list[Row], names: tuple[str, ...], fits: Callable[[str], object] = bool) -> str | None:
    """Removes the first of these columns that has a value, and returns that.

    Any but the first name may mean something else in another data set, so its value has to fit.
    """
    for name, place in product(names, places):
        value = place.get(name)
        if type(value) is float and value.is_integer():  # as pandas writes a whole number beside a null
            value = int(value)
        text = encodable(str(value).strip()) if type(value) in (str, int, float) else ""
        if text and (name == names[0] or fits(text)):
            del place[name]
            return text
    return None


def _record(number: int, row: Row, text: str, max_bytes: int) -> Record:
    row = _as_json(row)
    row.pop(_PANDAS_INDEX, None)
    places = _origins(row)
    url = _take(places, _URLS, lambda text: "://" in text)
    day = _take(places, _DATES, iso_date)
    source_id = _take(places, _IDS)
    iso = day and iso_date(day)
    if day and not iso:  # it could say anything, and metadata is masked
        row["date"] = day
    if isinstance(nested := row.get("metadata"), dict) and nested.keys().isdisjoint(row):
        row |= row.pop("metadata")
    metadata = json.dumps(row, ensure_ascii=False, separators=(",", ":"), sort_keys=True) if row else None
    record = Record(
        number,
        url=url,
        date=iso,
        source_id=source_id,
        metadata=metadata and encodable(metadata),
    )
    return sized(record, encodable(text), max_bytes)


def _read_row(number: int, value: object, place: str, settings: Extract) -> tuple[Record, str | None]:
    """Returns the record, and what is wrong with the row if it has no place for a text."""
    name = settings.text_column
    row = with_plain_names(value) if isinstance(value, dict) else {}
    text, fault = row.get(name.lower()), None
    if isinstance(text, bytes):  # Impala and older Hive do not mark their strings
        text = _as_json(text) or text
    if not isinstance(value, dict):
        fault = f"has no columns in {place} {number}; each row must be an object"
    elif name.lower() not in row:
        others = ", ".join(list(row)[:12]) or "none"
        fault = f"has no column `{name}` in {place} {number}, only {others} (set text_column)"
    elif not isinstance(text, str | None):
        fault = f"has no text but a {type(text).__name__} as `{name}` in {place} {number}"
    row.pop(name.lower(), None)
    record = _record(number, row, text if isinstance(text, str) else "", settings.max_page_bytes)
    if fault:
        record.drop("no_text", detail=f"{place} {number} has no text as `{name}`")
    return record, fault


def read_table(
    location: str, opener: Opener, settings: Extract, stretch: Stretch | None = None
) -> Iterator[Record]:
    """Yields a record for each row. One without a text is dropped.

    It raises BadFile if no row has a text, since the file is then most likely read the wrong way.
    """
    place, first_fault = place_name(location), None
    waiting: list[Record] = []  # held back until one row shows that the file is read the right way
    is_usable = bool(stretch and stretch.start)  # its first stretch decides
    for number, value in read_values(location, opener, stretch):
        if value == {}:
            continue
        try:
            record, fault = _read_row(number, value, place, settings)
        except RecursionError:
            raise BadFile(f"is nested too deeply in {place} {number}") from None
        first_fault = first_fault or fault
        is_usable = is_usable or not fault
        waiting.append(record)
        if is_usable:
            yield from waiting
            waiting.clear()
        elif len(waiting) == _MOST_UNUSABLE:
            break
    if waiting:
        raise BadFile(first_fault)
