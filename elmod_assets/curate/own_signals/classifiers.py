"""A signal from a fastText file, or from a Transformers model for sequence classification."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from itertools import batched
from pathlib import Path
from typing import Any, Self

import polars as pl

from elmod_assets.errors import ElmodError, NotBuilt, missing_extra
from elmod_assets.llm.hub import pretrained, pretrained_tokenizer
from elmod_assets.store.files import file_digest

Predict = Callable[[list[str]], list[float]]
_PREFIX = "__label__"
_TEXTS_AT_ONCE, _MOST_TOKENS = 16, 512
_CHARACTERS_A_TOKEN = 20  # at most; what lies beyond need not be tokenized


@cache
def _digest(path: Path, _edition: object) -> str:
    return file_digest(path)


def _content(path: Path) -> list[str]:
    """Returns the digest of the file, or of each file in the folder."""
    files = sorted(file for file in path.iterdir() if file.is_file()) if path.is_dir() else [path]
    return [_digest(file, (file.stat().st_ctime_ns, file.stat().st_size)) for file in files]


@dataclass(frozen=True)
class Classifier:
    setting: str
    model: str
    label: str | None
    content: tuple[str, ...]  # the digests of its files; none for a model on the hub
    is_fasttext: bool
    columns = ("text",)

    @classmethod
    def of(cls, model: str, label: str | None, setting: str) -> Self:
        if not (path := Path(model)).is_absolute():
            return cls(setting, model, label, (), False)
        try:
            return cls(setting, model, label, tuple(_content(path)), path.is_file())
        except OSError as error:
            raise NotBuilt(
                f"{model} cannot be read ({error.strerror}); fix that, or change {setting}."
            ) from None

    @property
    def identity(self) -> object:
        return "classifier", self.content or self.model, self.label

    def __call__(self, documents: pl.DataFrame) -> pl.Series:
        return pl.Series(_loaded(self)(documents["text"].to_list()), dtype=pl.Float64)

    def place_of_label(self, labels: Sequence[str]) -> int:
        """Returns the position of the recipe's label among the model's. Case counts only in a tie."""
        names = [name.removeprefix(_PREFIX) for name in labels]
        wanted = (self.label or "").removeprefix(_PREFIX)
        places = [at for at, name in enumerate(names) if name.lower() == wanted.lower()]
        if places:
            return names.index(wanted) if wanted in names else places[0]
        if len(names) == 1 and not wanted:
            return 0
        raise ElmodError(
            f"Set {self.setting}.label to one of the labels of {self.model}: {', '.join(names[:20])}."
        )


@lru_cache(1)  # signals are measured one after the other
def _loaded(classifier: Classifier) -> Predict:
    return _fasttext(classifier) if classifier.is_fasttext else _transformer(classifier)


def _fasttext(classifier: Classifier) -> Predict:
    try:
        import fasttext
    except ImportError:
        raise missing_extra("fasttext", f"The fastText file of {classifier.setting}") from None
    try:
        model = fasttext.load_model(classifier.model)
        model.predict([""])  # a model of word vectors refuses
    except (ValueError, RuntimeError, MemoryError) as error:
        raise ElmodError(
            f"{classifier.model} is no fastText classifier ({error}); change {classifier.setting}."
        ) from None
    label = model.labels[classifier.place_of_label(model.labels)]

    def predict(texts: list[str]) -> list[float]:
        labels, probabilities = model.predict([" ".join(text.split()) for text in texts], k=-1)
        values = []
        for text_labels, text_probabilities in zip(labels, probabilities, strict=True):
            by_label = dict(zip(text_labels, text_probabilities, strict=True))
            values.append(min(1.0, float(by_label.get(label, 0))))  # fastText adds 0.00001 to each
        return values

    return predict


def _transformer(classifier: Classifier) -> Predict:
    import torch
    from transformers import AutoModelForSequenceClassification

    name, setting = classifier.model, f"{classifier.setting}.classifier"
    tokenizer = pretrained_tokenizer(name, setting)
    load = AutoModelForSequenceClassification.from_pretrained
    model, loading = pretrained(load, name, setting, output_loading_info=True, dtype=torch.float32)
    if loading["missing_keys"]:  # Transformers would draw them at random
        raise ElmodError(f"{name} is not trained to classify texts; change {setting}.")
    config = model.config
    place = classifier.place_of_label([config.id2label[n] for n in range(config.num_labels)])
    model = model.to("cuda" if torch.cuda.is_available() else "cpu").eval()
    return partial(_classified, model, tokenizer, place)


def _classified(model: Any, tokenizer: Any, place: int, texts: list[str]) -> list[float]:
    """Returns for each text the probability of the label at `place`, or the model's only output."""
    import torch

    config, values = model.config, [0.0] * len(texts)
    length = min(
        _MOST_TOKENS, tokenizer.model_max_length, getattr(config, "max_position_embeddings", _MOST_TOKENS)
    )
    can_pad = tokenizer.pad_token is not None and config.pad_token_id is not None
    order = sorted(range(len(texts)), key=lambda row: len(texts[row]))
    for rows in batched(order, _TEXTS_AT_ONCE if can_pad else 1, strict=False):
        beginnings = [texts[row][: length * _CHARACTERS_A_TOKEN] for row in rows]
        inputs = tokenizer(
            beginnings, truncation=True, max_length=length, padding=can_pad, return_tensors="pt"
        )
        with torch.inference_mode():
            outputs = model(**inputs.to(model.device)).logits
        if config.problem_type == "multi_label_classification":
            outputs = outputs.sigmoid()
        elif config.num_labels > 1 and config.problem_type != "regression":
            outputs = outputs.softmax(-1)
        for row, value in zip(rows, outputs[:, place].tolist(), strict=True):
            values[row] = value
    return values
