"""The stage that collects the items of every benchmark that the model is evaluated on."""

from pathlib import PurePosixPath
from typing import Any

import polars as pl

from elmod_assets.crawl.inputs import has_changed, stamp_of
from elmod_assets.crawl.locations import Opener, required
from elmod_assets.curate.items import Item, item_of, read_items
from elmod_assets.errors import BadFile, ElmodError
from elmod_assets.recipe.settings import Recipe
from elmod_assets.store.job import Job
from elmod_assets.store.manifest import Manifest
from elmod_assets.store.stage import Catalog, Facts, Output, Stage
from elmod_assets.text.nltk_data import no_nltk_downloads

SCHEMA = pl.Schema(
    {
        **dict.fromkeys(("task", "id", "passage", "question"), pl.String()),
        "choices": pl.List(pl.String),
        "answer": pl.Int64(),
    }
)


class BenchmarkFacts(Facts):
    items: dict[str, int]  # by task
    stamps: list[str | None]  # of the files


def _hub_items(names: list[str], folders: list[str]) -> dict[str, list[Item]]:
    """Returns the items of lm-eval's tasks, which it downloads."""
    from lm_eval.tasks import TaskManager

    manager = TaskManager(include_path=folders or None)
    if unknown := [name for name in names if name not in manager.all_tasks]:
        raise ElmodError(f"lm-eval has no task {unknown[0]}; correct evaluation.tasks (`lm-eval ls tasks`).")
    try:
        with no_nltk_downloads():
            tasks = manager.load(names)["tasks"]
    except Exception as error:  # the hub's client and each data set raise errors of their own
        cause = str(error).partition("\n")[0]
        raise ElmodError(
            f"The items of {', '.join(names)} could not be loaded ({cause}); check the network, "
            "or name local files in evaluation.files instead of evaluation.tasks."
        ) from None

    def item(task: Any, row: dict[str, Any], number: int) -> Item:
        try:
            return item_of({key.lower(): value for key, value in row.items()}, number)
        except ValueError, KeyError, TypeError:  # a shape of its own, which only the task can read
            return Item(str(number), "", str(task.doc_to_text(row)), [], None)

    return {
        name: [item(task, row, n) for n, row in enumerate(task.eval_docs, 1)] for name, task in tasks.items()
    }


def _files(catalog: Catalog) -> dict[str, tuple[str, str]]:
    """Returns for each task that comes from a file its location, and the setting that names it."""
    recipe = catalog.recipe
    files = {}
    for name, location in recipe.evaluation.files.items():
        files[name] = location, f"evaluation.files.{name}"
    for number, location in enumerate(recipe.decontamination.also, 1):
        files[f"also:{PurePosixPath(location).name}:{number}"] = location, "decontamination.also"
    for name, location in recipe.instruct.files.items():
        files[f"instruct:{name}"] = location, f"instruct.files.{name}"
    return files


def hub_tasks(recipe: Recipe) -> list[str]:
    """Returns the names of all lm-eval tasks that the recipe evaluates on."""
    evaluation = recipe.evaluation
    return list(dict.fromkeys([*evaluation.tasks, *evaluation.as_cloze.values(), *recipe.instruct.tasks]))


def _build(job: Job) -> Output:
    evaluation = job.recipe.evaluation
    names = hub_tasks(job.recipe)
    items = _hub_items(names, evaluation.task_folders) if names else {}
    for name, task in evaluation.as_cloze.items():
        if task not in items or any(item.answer is None for item in items[task]):
            raise ElmodError(f"{task} is no single multiple-choice task; change evaluation.as_cloze.{name}.")
    for name, (location, setting) in _files(job.catalog).items():
        is_task = name in evaluation.files
        with required(location, setting):
            items[name] = list(read_items(location, Opener(job.recipe.download)))
            if not items[name]:
                raise BadFile("has no items")
            if is_task and (open_item := next((item for item in items[name] if item.answer is None), None)):
                raise BadFile(f"has no choices or no answer for item {open_item.id}")
    path = job.scratch() / "items.parquet"
    rows = [(task, *item) for task, task_items in items.items() for item in task_items]
    pl.DataFrame(rows, SCHEMA, orient="row").write_parquet(path)
    stamps = [stamp_of(location) for location, _ in _files(job.catalog).values()]
    facts = BenchmarkFacts(items={task: len(task_items) for task, task_items in items.items()}, stamps=stamps)
    return Output(files={"items": path}, facts=facts)


def _settings(catalog: Catalog, _: str) -> object:
    tasks = catalog.recipe.evaluation.model_dump(include={"tasks", "as_cloze", "task_folders"})
    tasks["tasks"] = [*tasks["tasks"], *catalog.recipe.instruct.tasks]
    return tasks, [(name, location) for name, (location, _) in _files(catalog).items()]


def _outdated(catalog: Catalog, manifest: Manifest) -> bool:
    pairs = zip(_files(catalog).values(), BenchmarkFacts.of(manifest).stamps, strict=True)
    return any(has_changed(location, stamp) for (location, _), stamp in pairs)


BENCHMARKS = Stage(
    "benchmarks",
    1,
    _settings,
    _build,
    facts=BenchmarkFacts,
    pinned=True,
    outdated=_outdated,
)
