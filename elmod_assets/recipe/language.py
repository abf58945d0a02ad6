"""Everything that depends on a language, read from one YAML file."""

from functools import cache
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, ValidationInfo

from elmod_assets.errors import ElmodError
from elmod_assets.recipe.curation import Filters
from elmod_assets.recipe.fields import Names, Settings, anchor
from elmod_assets.recipe.yaml_file import read_mapping, validate

FOLDER = Path(__file__).parent / "languages"
# Users' files may still have these word lists, which nothing reads.
_RETIRED_KEYS = ("furniture", "boilerplate", "notices", "end_of_article")


class MaskingWords(Settings):
    phone_regions: Names = []  # ISO 3166 codes, for numbers without a country code
    phone: Names = []  # words that announce a phone number
    other_numbers: Names = []  # words that announce a number of another kind
    identifiers: dict[str, Names] = {}  # for an entity such as tax_id, the words that announce it
    at: Names = ["at"]  # how people spell out an e-mail address
    dot: Names = ["dot"]


class Prompts(Settings):
    judge: str = ""  # the rubric; {topics} stands for the list of topics
    translate: str = ""  # into this language
    translate_on: str = ""  # added for a later chunk; {context} stands for the end of the translation so far
    rules: str = ""  # appended to every style
    styles: dict[str, str] = {}
    preambles: Names = []  # how a chatty first line begins
    refusals: Names = []
    task_talk: Names = []  # how words begin with which a reply speaks of its task; lower case, no signs
    # Likewise. A sentence with one of each speaks of the task too.
    text_words: Names = []
    writer_words: Names = []


class Probe(Settings):
    """Questions on what masking hides from a model. {} stands for the number."""

    country_question: str = ""
    countries: dict[str, str] = {}  # ISO 3166 code -> name
    iban_question: str = ""
    yes_and_no: Names = []


class Language(Settings):
    code: str | None  # as Resiliparse names it; null for text that is not prose and stays verbatim
    markers: Names = []  # frequent words of up to 8 bytes that are rare in other languages and in markup
    cloze_prompt: str = "Question: {question}\nAnswer:"
    decimal_mark: Literal[".", ","] = "."
    fixed_answers: Names = []  # the three that IFEval's constrained responses choose from
    filters: Filters = Filters()
    masking: MaskingWords = MaskingWords()
    prompts: Prompts = Prompts()
    probe: Probe = Probe()


def _name_or_path(name: str, info: ValidationInfo) -> str:
    return anchor(name, info) if name.endswith((".yaml", ".yml")) else name.lower()


LanguageName = Annotated[str, AfterValidator(_name_or_path)]


def load_language(name: str) -> Language:
    path = Path(name) if name.endswith((".yaml", ".yml")) else FOLDER / f"{name}.yaml"
    if not path.is_file():
        shipped = ", ".join(sorted(file.stem for file in FOLDER.iterdir()))
        raise ElmodError(f"There is no language {name}; use one of {shipped}, or the path of a .yaml file.")
    return _read(path, path.stat().st_mtime_ns)


@cache
def _read(path: Path, modified: int) -> Language:
    """Reads a language file. `modified` only keeps the cache from answering for a file that was edited."""
    content = {key: value for key, value in read_mapping(path).items() if key not in _RETIRED_KEYS}
    return validate(Language, content, str(path))
