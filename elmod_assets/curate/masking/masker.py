"""Finding what to mask in a batch of texts. Polars picks the few lines that the finders need to see."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from elmod_assets.curate.masking import accounts, addresses, emails, links, phones, secrets
from elmod_assets.curate.masking.context import REACH, Context
from elmod_assets.curate.masking.fields import TABLE_ROW, Field, field_of_line, fields_of_row
from elmod_assets.curate.masking.identifiers import IDENTIFIERS
from elmod_assets.curate.masking.own import OwnFinder
from elmod_assets.recipe.curation import OwnMask
from elmod_assets.recipe.language import Language
from elmod_assets.text.spans import Span, applied, by_document

Finder = Callable[[str, Context], Iterator[tuple[int, int]]]
_ODD_SPACES = "[\xa0\u2002-\u200a\u202f]"
_RAISED_DIGITS = "[⁰¹²³⁴-⁹]"  # a footnote's mark is no part of the number or address before it
_HIDDEN = "\0"  # for characters that no finder should read


@dataclass(frozen=True)
class Masker:
    context: Context
    entities: Sequence[str]
    own: tuple[OwnFinder, ...] = ()

    @classmethod
    def of(
        cls, language: Language, entities: Sequence[str], own: Mapping[str, OwnMask] | None = None
    ) -> Masker:
        finders = tuple(OwnFinder.of(*named) for named in sorted((own or {}).items()))
        return cls(Context(language.masking, language.code is None), entities, finders)

    @property
    def settings(self) -> object:
        entities = [*sorted(self.entities), *(finder.settings for finder in self.own)]
        return self.context.words, self.context.is_code, entities

    @cached_property
    def _finders(self) -> dict[str, tuple[str, Finder]]:
        """Each entity's hint and finder. Where two claim the same characters, the earlier one wins."""
        every: dict[str, tuple[str, Finder]] = {
            "secret": (secrets.HINT, secrets.find),
            "email": (emails.hint(self.context), emails.find),
            "iban": (accounts.IBAN_HINT, accounts.find_ibans),
            **{number.entity: (number.announced, number.find) for number in IDENTIFIERS},
            "credit_card": (accounts.CARD_HINT, accounts.find_cards),
            "ip": (addresses.HINT, addresses.find),
            "phone": (phones.HINT, phones.find),
        }
        return {entity: finder for entity, finder in every.items() if entity in self.entities}

    def _in_links(self, line: str) -> list[Span]:
        """Finds what is private in URLs, except in code, where their parameters are mostly templates."""
        found = [] if self.context.is_code else links.find(line)
        return [span for span in found if span[2] in self.entities]

    @cached_property
    def _hints(self) -> dict[str, pl.Expr]:
        """For each entity, whether a line can hold one."""
        line = pl.col("plain")
        hints = {entity: line.str.contains(hint) for entity, (hint, _) in self._finders.items()}
        around = pl.concat_str("header", "before", "plain", separator=" ", ignore_nulls=True)
        for number in IDENTIFIERS:
            if number.entity in hints:
                is_possible = around.str.contains(rf"(?i){self.context.names(number.entity)}")
                if number.alone:
                    is_possible |= line.str.contains(number.alone)
                hints[number.entity] &= is_possible
        return hints

    def own_spans(self, texts: Sequence[str | None], ids: pl.Series | None = None) -> list[list[Span]]:
        """Returns for each text what the patterns and functions of `masking.own` find."""
        spans: list[list[Span]] = [[] for _ in texts]
        for doc, text in enumerate(texts):
            if text:
                name = None if ids is None else ids[doc]
                for finder in self.own:
                    spans[doc] += ((start, end, finder.entity) for start, end in finder.find(text, name))
        return spans

    def spans(self, texts: pl.Series, ids: pl.Series | None = None) -> pl.Series:
        """Returns each text's spans, whose rule is the entity. `ids` name the documents in an error."""
        rows = [
            (row["doc"], row["offset"] + start, row["offset"] + end, entity)
            for row in self._hinted_lines(texts).iter_rows(named=True)
            for field in self._fields(row["line"], row["before"], row["header"])
            for start, end, entity in self._in_field(field, row)
        ]
        if "secret" in self.entities:
            for doc in texts.str.contains(secrets.KEY_HINT, literal=True).arg_true():
                rows += ((doc, *span, "secret") for span in secrets.find_private_keys(texts[doc]))
        if self.own:
            for doc, found in enumerate(self.own_spans(texts.to_list(), ids)):
                rows += ((doc, *span) for span in found)
        schema = {"doc": pl.UInt32, "start": pl.UInt32, "end": pl.UInt32, "rule": pl.String}
        return by_document(pl.DataFrame(rows, schema, orient="row").sort("doc", "start"), len(texts))

    def _hinted_lines(self, texts: pl.Series) -> pl.DataFrame:
        """Returns the lines that may hold something to mask.

        Each has the end of the line `before`, its table's `header`, and for each entity whether to look.
        """
        line, is_same_text = pl.col("line"), pl.col("doc").diff() == 0
        size = line.str.len_chars().cast(pl.Int64) + 1
        is_row = line.str.contains(TABLE_ROW)
        is_header = is_row & ~(is_row.shift() & is_same_text).fill_null(False)
        plain = line.str.replace_many(["*", "`", "\\", " |"], [""])
        any_hint = "|".join([links.HINT, *(hint for hint, _ in self._finders.values())])
        texts = texts.str.replace_all(_ODD_SPACES, " ").str.replace_all(_RAISED_DIGITS, _HIDDEN)
        return (
            pl.LazyFrame({"line": texts.str.split("\n")})
            .with_row_index("doc")
            .explode("line", empty_as_null=False)
            .with_columns(
                offset=(size.cum_sum() - size).over("doc"),
                header=pl.when(is_row).then(pl.when(is_header).then(line).forward_fill()),
            )
            .filter(line != "")
            .with_columns(plain=plain, before=pl.when(is_same_text).then(line.shift()))
            .filter(pl.col("plain").str.contains(any_hint))
            .with_columns(pl.col("before").str.tail(REACH).fill_null(""))
            .with_columns(**self._hints, link=pl.col("plain").str.contains(links.HINT))
            .filter(pl.any_horizontal("link", *self._finders))
            .collect()
        )

    def _fields(self, line: str, before: str, header: str | None) -> list[Field]:
        if self.context.is_code:
            return [Field("", line, range(len(line)))]
        if header is None:
            return [field_of_line(line, before, self.context)]
        return fields_of_row(line, header, self.context)

    def _in_field(self, field: Field, hinted: dict[str, bool]) -> Iterator[tuple[int, int, str]]:
        """Runs the `hinted` finders on a field. What one has found is hidden from the later ones."""
        rest, skipped = field.label + field.text, len(field.label)
        for entity, (_, find) in self._finders.items():
            if not hinted[entity]:
                continue
            spans = [span for span in find(rest, self.context) if span[0] >= skipped]
            if not spans:
                continue
            characters = list(rest)
            for start, end in spans:
                characters[start:end] = _HIDDEN * (end - start)
                for stretch in field.stretches(start - skipped, end - skipped):
                    yield *stretch, entity
            rest = "".join(characters)
        if not hinted["link"]:
            return
        for start, end, entity in self._in_links(field.text):
            if _HIDDEN not in rest[skipped + start : skipped + end]:  # no finder has taken it
                yield from ((*stretch, entity) for stretch in field.stretches(start, end))

    def masked(self, texts: pl.Series) -> pl.Series:
        return applied(texts, self.spans(texts))

    def mask(self, text: str) -> str:
        return self.masked(pl.Series([text], dtype=pl.String))[0]
