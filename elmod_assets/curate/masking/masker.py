"""Finding what to mask in a batch of texts. Polars picks the few lines that the finders need to see."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from elmod_assets.curate.masking import accounts, addresses, emails, phones
from elmod_assets.curate.masking.context import Context
from elmod_assets.recipe.language import Language
from elmod_assets.text.spans import applied, by_document

Finder = Callable[[str, Context], Iterator[tuple[int, int]]]


@dataclass(frozen=True)
class Masker:
    context: Context
    entities: Sequence[str]

    @classmethod
    def of(cls, language: Language, entities: Sequence[str]) -> "Masker":
        return cls(Context(language.masking, language.code is None), entities)

    @property
    def settings(self) -> object:
        return self.context.words, self.context.is_code, sorted(self.entities)

    @cached_property
    def _finders(self) -> dict[str, tuple[str, Finder]]:
        """Where two claim the same characters, the earlier one wins."""
        every: dict[str, tuple[str, Finder]] = {
            "email": (emails.hint(self.context), emails.find),
            "iban": (accounts.IBAN_HINT, accounts.find_ibans),
            "credit_card": (accounts.CARD_HINT, accounts.find_cards),
            "ip": (addresses.HINT, addresses.find),
            "phone": (phones.HINT, phones.find),
        }
        return {entity: finder for entity, finder in every.items() if entity in self.entities}

    def spans(self, texts: pl.Series) -> pl.Series:
        """For each text, a list of spans whose rule is the entity."""
        size = pl.col("line").str.len_chars().cast(pl.Int64) + 1
        hints = [
            pl.col("line").str.contains(hint).alias(entity) for entity, (hint, _) in self._finders.items()
        ]
        lines = (
            pl.DataFrame({"line": texts.str.split("\n")})
            .with_row_index("doc")
            .explode("line", empty_as_null=False)
            .with_columns(offset=(size.cum_sum() - size).over("doc"))
            .filter(pl.col("line") != "")
            .with_columns(
                *hints, before=pl.when(pl.col("doc").diff() == 0).then(pl.col("line").shift().str.tail(24))
            )
            .filter(pl.any_horizontal(False, *self._finders))
        )
        rows = [
            (row["doc"], row["offset"] + start, row["offset"] + end, entity)
            for row in lines.iter_rows(named=True)
            for start, end, entity in self._in_line(row["line"], row["before"] or "", row)
        ]
        schema = {"doc": pl.UInt32, "start": pl.UInt32, "end": pl.UInt32, "rule": pl.String}
        return by_document(pl.DataFrame(rows, schema, orient="row").sort("doc", "start"), len(texts))

    def _in_line(self, line: str, before: str, hinted: dict[str, bool]) -> Iterator[tuple[int, int, str]]:
        # A label such as "Telefon:" often has a line of its own.
        label = (
            before + " "
            if not self.context.is_code and len(before) < 24 and before[-1:] in (":", ".")
            else ""
        )
        label = label if not any(map(str.isdigit, label)) and "@" not in label else ""
        rest = label + line.replace("\xa0", " ").replace("\u202f", " ").replace("\u2009", " ")
        for entity, (_, find) in self._finders.items():
            spans = (
                [span for span in find(rest, self.context) if span[0] >= len(label)] if hinted[entity] else []
            )
            characters = list(rest) if spans else []
            for start, end in spans:
                characters[start:end] = "\0" * (end - start)
                yield start - len(label), end - len(label), entity
            rest = "".join(characters) or rest

    def masked(self, texts: pl.Series) -> pl.Series:
        return applied(texts, self.spans(texts))

    def mask(self, text: str) -> str:
        return self.masked(pl.Series([text], dtype=pl.String))[0]
