"""The stage that measures the fine-tuned model, through its chat template."""

from typing import Any

from elmod_assets.crawl.inputs import stamp_of
from elmod_assets.crawl.locations import Opener, required
from elmod_assets.curate.benchmarks import BENCHMARKS
from elmod_assets.curate.items import item_rows
from elmod_assets.evaluate.stage import EvaluationFacts
from elmod_assets.store.job import Job
from elmod_assets.store.manifest import Manifest
from elmod_assets.store.stage import Catalog, Output, Stage
from elmod_assets.tokens.tokenizer import TOKENIZER
from elmod_assets.training.phases import hold_the_mix
from elmod_assets.training.tuning import INSTRUCT, TuningFacts


def _measure(job: Job, checkpoint: Manifest) -> list[Any]:
    from elmod_assets.evaluate import models
    from elmod_assets.evaluate.exams import exam
    from elmod_assets.evaluate.harness import run_tasks
    from elmod_assets.model.weights import Weights

    settings = job.recipe.instruct
    shape = TuningFacts.of(checkpoint).shape
    tasks: list[Any] = [*settings.tasks]
    for name, location in settings.files.items():
        with required(location, f"instruct.files.{name}"):
            rows = list(item_rows(location, Opener(job.recipe.download)))
            tasks.append(exam(name, rows, job.profile.language))
    tokenizer = job.input(TOKENIZER).file("tokenizer")
    subject = models.ours(Weights(checkpoint.file("weights")), shape, tokenizer, chat=True)
    answer_tokens = min(settings.max_answer_tokens, shape.context // 2)
    return run_tasks(subject, tasks, job.recipe.evaluation, answer_tokens)


def _build(job: Job) -> Output:
    checkpoint = job.input(INSTRUCT)
    results = []
    if job.recipe.instruct.tasks or job.recipe.instruct.files:
        results += [result._asdict() for result in _measure(job, checkpoint)]
    if loss := TuningFacts.of(checkpoint).held_out_loss:
        results.append(
            {"task": "held_out_answers", "metric": "loss", "value": loss, "stderr": None, "chance": None}
        )
    rows = [{"checkpoint": INSTRUCT.name, **result} for result in results]
    return Output(facts=EvaluationFacts(results=rows))


def _settings(catalog: Catalog, _: str) -> object:
    settings = catalog.recipe.instruct
    language = catalog.profile().language
    return (
        settings.model_dump(include={"tasks", "files", "max_answer_tokens"}),
        [stamp_of(location) for location in settings.files.values()],
        catalog.recipe.evaluation.model_dump(include={"limit", "task_folders"}),
        language.model_dump(include={"decimal_mark", "fixed_answers"}),
    )


CHAT_EVALUATION = Stage(
    "instruct_evaluation",
    1,
    _settings,
    _build,
    needs=(TOKENIZER, INSTRUCT, BENCHMARKS),
    facts=EvaluationFacts,
    prepare=hold_the_mix,
)
