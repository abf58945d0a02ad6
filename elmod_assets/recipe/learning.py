"""Settings of the stages from scores to an evaluated model."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from elmod_assets.recipe.fields import Location, Locations, Names, Score, Settings, Share, as_list, is_unset


class Llm(Settings):
    model: str = "Qwen/Qwen3-8B"  # the server's name for it, or a Transformers model or folder
    # Of an OpenAI-compatible server, or a list of several; null runs the model on the home's machine.
    base_url: str | list[str] | None = None
    api_key_env: str = "ELMOD_LLM_API_KEY"  # name of the environment variable that holds the key
    concurrency: PositiveInt = 16  # requests in flight in all, or the batch size of a local model
    temperature: NonNegativeFloat = 0.7  # of sampling
    timeout_seconds: PositiveFloat = 600  # of one request
    retries: NonNegativeInt = 5  # of a request that fails
    run_token_budget: PositiveInt | None = None  # a run stops once it has paid for this many tokens

    @property
    def servers(self) -> list[str]:
        """Returns the servers' addresses. A local model has none."""
        return list(dict.fromkeys(as_list(self.base_url or [])))


class Quality(Settings):
    # Rows with `text` and `score`, and perhaps `topic` and `url`.
    # With neither labels nor judged documents, the starter scorer is used.
    labels: Location | None = None
    judged_documents: NonNegativeInt = 0  # how many documents of the crawls the judge labels
    judge_llm: Llm | None = None  # null: `llm`
    judge_words: PositiveInt = 600  # a longer document is judged by its beginning
    max_labels: PositiveInt = 200_000  # read from the file
    embedding_model: str | None = None  # for sentence-transformers; null fits the lexical scorer
    embedding_tokens: PositiveInt = 512  # the most that embedding_model reads of a document
    signal: str | None = Field(None, exclude_if=is_unset)  # one of `signals`, to be the score instead
    ridge_alpha: PositiveFloat = 0.3  # how strongly the regression is regularized
    out_of_fold: bool = True  # a labelled document gets the score of a scorer that has not seen its site


class Rephrase(Settings):
    min_score: Score = 1.5  # documents are rephrased from this score on
    below_score: Score = 2.0  # and below this one
    # Among the language's prompts.styles; each document gets one.
    styles: Names = Field(
        ["expert_textbook", "child_textbook", "blog", "encyclopedia", "dialogue"], min_length=1
    )
    token_budget: NonNegativeInt | None = None  # per crawl, input and output; sensors need one to rephrase
    max_input_words: PositiveInt = 1500  # a longer document is rephrased from its beginning
    max_output_tokens: PositiveInt = 3072  # of one rewrite
    min_words: PositiveInt = 50  # of a rewrite
    min_length_ratio: NonNegativeFloat = 0.2  # words out per word in
    max_loop_share: Share = 0.2  # of the output's word 4-grams that repeat an earlier one
    max_copied_share: Share = 0.8  # of the output's word 8-grams that stand in the input
    check_content: bool = True  # whether talk about the task and the next five settings reject a rewrite
    min_source_share: Share = 0.25  # of the output's nouns, those whose stem the input has
    max_odd_share: Share = 0.05  # unknown words and wrong pairs of words, for each word of the output
    max_wrong_article_share: Share = 0.004  # articles that do not fit their noun, likewise
    max_new_numbers: NonNegativeInt = 0  # that the input lacks
    max_new_names: NonNegativeInt = 0  # that the input lacks


class Translation(Settings):
    """Lengths are in estimated tokens of three characters each."""

    source: str | None = None  # the corpus to translate, such as english; null translates nothing
    share: Annotated[float, Field(gt=0, le=1)] = 1.0  # of its documents
    llm: Llm | None = None  # null: `llm`
    # For a sequence-to-sequence model: what goes before each sentence. It then gets one at a time.
    sentence_prefix: str | None = None
    short_tokens: PositiveInt = 256  # the longest document that counts as short
    chunk_tokens: Annotated[int, Field(ge=16)] = 1024  # a medium document fits into one chunk
    long_tokens: PositiveInt = 16_384  # an overflowing one is translated in sections of this size
    context_words: NonNegativeInt = 60  # of the previous chunk's translation
    alpha: PositiveFloat = 1.6  # a reply may have alpha tokens for each of the input's, plus beta
    beta: NonNegativeInt = 32  # see alpha
    max_output_tokens: PositiveInt = 4096  # of one reply
    max_untranslated_share: Share = 0  # of a document's prose that may stay as it is where a chunk fails


class TranslationQuality(Settings):
    labels: Location | None = None  # rows with `original`, `translation` and `score`
    comet_command: Names = []  # such as [comet-score, --model, Unbabel/wmt22-cometkiwi-da]
    pilot_documents: PositiveInt = 20_000  # that it scores
    # A translation's `split` is the highest that its quality reaches.
    splits: list[Share] = [0.50, 0.55, 0.60]
    min_length_ratio: PositiveFloat = (
        0.8  # a translation with fewer characters per source character is flagged
    )


Bucket = Literal["poor", "low", "fair", "good", "best"]  # scores from 0, 1, 2, 3 and 4
Weights = dict[str, NonNegativeFloat]


Percentile = Annotated[int, Field(ge=0, le=100)]
_STORED_IF_SET = Field(exclude_if=is_unset)


class Tokenizer(Settings):
    vocab_size: Annotated[int, Field(ge=300, le=1 << 20)] = (
        65_024  # up to 65,536, an id takes two bytes, not four
    )
    digit_group: Literal[1, 3] = 3  # the most digits in one token
    sample_words: PositiveInt = 20_000_000  # that it is trained on
    normalize: bool = False  # NFKC and no loose accents, for the text that it and the model learn from
    alphabet: Annotated[int, Field(ge=128)] | None = None  # merges are learnt on this many characters
    pretrained: str | None = None  # a byte-level tokenizer to take instead, such as openai-community/gpt2
    compare_with: Names = []  # tokenizers whose tokens per word are reported beside this one's
    weights: Weights = {"english": 0.5, "german": 0.4, "code": 0.1}  # each source's share of that sample


class Mix(Settings):
    budget: PositiveInt | Literal["auto"] = "auto"  # tokens over both phases
    seed: NonNegativeInt = 0  # of the order and of the first weights; changing it redoes nothing earlier
    max_epochs: Annotated[int, Field(ge=1, le=200)] = 4  # the most times that a document is seen
    min_score: Score = 2.0  # that a crawled document needs
    # Each source's share of the tokens in the stable phase.
    weights: Weights = {"german": 0.40, "rephrased": 0.05, "english": 0.45, "code": 0.10}
    anneal_share: Annotated[float, Field(gt=0, lt=1)] = 0.1  # of the tokens
    # Each source's share of the tokens in annealing.
    anneal_weights: Weights = {"german": 0.35, "rephrased": 0.15, "english": 0.40, "code": 0.10}
    anneal_best_share: Annotated[float, Field(gt=0, le=1)] = 0.5  # the best-scored part of `german`
    max_score: Annotated[float, Field(gt=0)] | None = None  # only scores below it are taken
    min_translation_quality: Share = 0.55  # that a translation needs
    bucket_weights: dict[Bucket, NonNegativeFloat] = {}  # within `german`; 1 where none is given
    topic_weights: Weights = {}  # likewise
    # Within `german`: from this many copies on, itself included, a document is seen this many times as often.
    cluster_weights: Annotated[dict[PositiveInt, NonNegativeFloat], _STORED_IF_SET] = {}
    # Within `german`: percentiles of the score with their weights, joined by straight lines.
    score_curve: Annotated[dict[Percentile, NonNegativeFloat], _STORED_IF_SET] = {}
    optional: Names = []  # sources that may fall short; `german` makes up for them
    validation_share: Annotated[float, Field(gt=0, le=0.5)] = 0.001  # of the documents, which are held out

    @model_validator(mode="after")
    def _curve_takes_text(self) -> Self:
        if self.score_curve and not any(self.score_curve.values()):
            raise ValueError("score_curve needs a weight above 0")
        return self


_SIZES = ("layers", "width", "heads", "kv_heads", "mlp_width", "context")
PRESETS = {
    "tiny": (2, 128, 4, 2, 512, 128),
    "small": (4, 256, 4, 2, 1024, 512),
    "180m": (12, 768, 12, 3, 3328, 2048),
    "600m": (24, 1280, 16, 4, 5632, 2048),
    "1.4b": (24, 2048, 32, 8, 8960, 2048),
    "2.7b": (32, 2560, 32, 8, 11_264, 2048),
}


class Model(Settings):
    """A size that is not given is the preset's."""

    preset: Literal["tiny", "small", "180m", "600m", "1.4b", "2.7b"] = "2.7b"
    layers: PositiveInt = 0  # transformer blocks
    width: PositiveInt = 0  # of the hidden state
    heads: PositiveInt = 0  # of attention
    kv_heads: PositiveInt = 0  # heads of keys and values
    mlp_width: PositiveInt = 0  # of each block's inner layer
    context: Annotated[int, Field(ge=8)] = 0  # tokens in a sequence
    base_width: PositiveInt | None = 256  # muP: the width that the learning rate was chosen at; null: off

    @model_validator(mode="before")
    @classmethod
    def _from_preset(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        return dict(zip(_SIZES, PRESETS.get(str(given.get("preset")), PRESETS["2.7b"]), strict=True)) | given

    @model_validator(mode="after")
    def _heads_fit(self) -> Self:
        if self.width % (2 * self.heads) or self.heads % self.kv_heads:
            raise ValueError("width must be a multiple of 2 * heads, and heads a multiple of kv_heads")
        return self


class Training(Settings):
    batch_sequences: PositiveInt = 1024  # per optimizer step
    # Of the hidden matrices. null: Muon, but AdamW in a home that has trained under release 0.1.
    optimizer: Literal["muon", "adamw"] | None = None
    fp8: bool = False  # for the blocks' matrix products, on GPUs that have it
    schedule: Literal["power", "cosine"] = "power"  # of the learning rate in the stable phase
    max_lr: PositiveFloat = 0.02  # the highest learning rate
    power_a: PositiveFloat = 4.0  # the power schedule's factor
    power_b: Annotated[float, Field(le=0)] = -0.51  # its exponent
    warmup_tokens: NonNegativeInt = 750_000_000  # but at most a tenth of the stable phase
    anneal_lr: bool = True  # false lets the schedule run on through the annealing mix
    weight_decay: NonNegativeFloat = 0.1
    clip_norm: PositiveFloat = 1.0  # of the gradients
    continue_from: Location | None = None  # the `state` folder of a base checkpoint, to extend its run
    anneal_from: PositiveInt | str | None = None  # a milestone's step or name, in place of the base
    # In one forward pass. This and the settings below change how a run goes, and not what it learns.
    micro_sequences: PositiveInt = 4
    checkpoint_steps: PositiveInt = 1000  # between two saves
    keep_checkpoints: PositiveInt = 2  # of a run in progress
    milestone_steps: PositiveInt | None = 50_000  # checkpoints of the stable phase that are kept for good
    held_out_steps: PositiveInt = 1000  # between measurements of the held-out loss
    held_out_tokens: PositiveInt = 250_000  # of each source, for that loss
    device: Literal["auto", "cpu"] = "auto"  # auto: the GPUs, if the machine has any
    processes: PositiveInt | None = None  # on each node; null: one for each GPU, or one
    shard_over: PositiveInt | None = None  # ranks that share one copy of the model; null: those of a node
    compile: bool | None = None  # null: on GPUs
    checkpoint_activations: bool = False  # computes them again, to save memory
    launch_prefix: Names = []  # such as [srun, --nodes=16]
    torchrun_options: Names = []  # such as [--nnodes=16, --rdzv-backend=c10d, --rdzv-endpoint=HOST:PORT]
    peak_tflops: PositiveFloat = 989  # of one GPU in bf16, for the utilization; this is an H100's


class Evaluation(Settings):
    tasks: Names = []  # lm-eval's own tasks, whose items come from the Hugging Face hub
    as_cloze: dict[str, str] = {}  # name -> lm-eval task whose items are asked with the language's own prompt
    task_folders: Locations = []  # with further lm-eval tasks
    masking_probe: bool = False  # a phone number's country and an IBAN's validity
    texts: dict[str, Location] = {}  # name -> rows with `text`, for bits per byte beside the held-out text
    held_out_from: str | None = None  # the fingerprint of another mix, whose held-out text is to be used
    files: dict[str, Location] = {}  # name -> file of multiple-choice items
    baselines: Names = []  # Transformers models to measure beside ours
    limit: PositiveInt | None = None  # items per task
    validation_tokens: PositiveInt = 1_000_000  # per source, for bits per byte
    batch_size: PositiveInt = 16  # sequences at once
