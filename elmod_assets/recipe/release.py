"""Settings of the stages from a base model to a chat model on a device."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from elmod_assets.recipe.fields import Location, Locations, Names, Settings, Share, SourceName

Format = Literal["transformers", "gguf", "executorch", "mlx", "web"]


class Conversations(Settings):
    paths: Locations = []  # files, folders, globs or URLs; none turns the source off
    weight: Annotated[float, Field(gt=0, le=100)] = 1  # times that each is seen in an epoch; 0.5 takes half
    question_column: str | None = None  # for columns that have none of the usual names
    answer_column: str | None = None  # likewise
    max_bad_share: Share = 0.05  # of a file's rows that may be unusable before the file is refused
    licence: str | None = None  # for the model card


class Instruct(Settings):
    sources: dict[SourceName, Conversations] = {}  # without any, the base model is what gets exported
    validation_share: Annotated[float, Field(gt=0, le=0.5)] = 0.02  # of the conversations, which are held out
    epochs: Annotated[int, Field(ge=1, le=100)] = 2  # passes over the conversations
    batch_sequences: PositiveInt = 64  # per optimizer step
    max_lr: PositiveFloat = 0.0002  # at model.base_width
    weight_decay: NonNegativeFloat = 0
    tasks: Names = []  # lm-eval's own, asked through the chat template
    files: dict[str, Location] = {}  # name -> items in the shape of TruthfulQA, GSM8K, MGSM or IFEval
    max_answer_tokens: PositiveInt = 1024  # but at most half the context

    @property
    def in_use(self) -> dict[str, Conversations]:
        return {name: source for name, source in self.sources.items() if source.paths}


class Export(Settings):
    formats: list[Format] | Literal["installed"] = "installed"  # those whose runtime is there, except web
    check_tokens: Annotated[int, Field(ge=256, le=65_536)] = 2048  # of held-out text that each is compared on
