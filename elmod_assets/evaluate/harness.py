"""Running lm-eval: its own tasks, and cloze tasks made from files of items."""

import logging
from collections.abc import Iterator
from typing import Any, NamedTuple

import polars as pl

from elmod_assets.crawl.normalize import language_of
from elmod_assets.evaluate.models import Subject
from elmod_assets.recipe.language import FOLDER, Language, load_language
from elmod_assets.recipe.learning import Evaluation

_QUESTIONS = 0.2  # with fewer question marks, the items are texts to be continued


class Result(NamedTuple):
    task: str
    metric: str
    value: float
    stderr: float | None
    chance: float | None


def _prompt(items: pl.DataFrame, target: Language) -> str:
    if items["question"].str.contains("?", literal=True).sum() < _QUESTIONS * items.height:
        return "{question}"
    code = language_of(" ".join(items["question"].head(200)))
    shipped = code != target.code and (FOLDER / f"{code}.yaml").exists()
    return (load_language(code) if shipped else target).cloze_prompt


def cloze_task(name: str, items: pl.DataFrame, target: Language) -> dict[str, Any]:
    """It scores each answer's text, and not its letter, which a small model cannot use."""
    import datasets

    prompt = _prompt(items, target)
    rows = [
        {
            "query": f"{passage}\n" * bool(passage) + prompt.replace("{question}", question),
            "choices": choices,
            "gold": gold,
        }
        for passage, question, choices, gold in items.select(
            "passage", "question", "choices", "answer"
        ).iter_rows()
    ]
    return {
        "task": name,
        "custom_dataset": lambda **_: datasets.DatasetDict(test=datasets.Dataset.from_list(rows)),
        "test_split": "test",
        "output_type": "multiple_choice",
        "doc_to_text": lambda row: row["query"],
        "doc_to_choice": lambda row: row["choices"],
        "doc_to_target": lambda row: row["gold"],
        "metric_list": [
            {"metric": m, "aggregation": "mean", "higher_is_better": True} for m in ("acc", "acc_norm")
        ],
    }


def run_tasks(subject: Subject, tasks: list[str | dict[str, Any]], settings: Evaluation) -> Iterator[Result]:
    from lm_eval import simple_evaluate
    from lm_eval.api.task import ConfigurableTask
    from lm_eval.models.huggingface import HFLM
    from lm_eval.tasks import TaskManager

    logging.getLogger("lm_eval").setLevel(logging.ERROR)
    model = HFLM(subject.model, tokenizer=subject.tokenizer, batch_size=settings.batch_size)
    # Indexing lm-eval's thousands of task files takes seconds.
    manager = TaskManager(include_path=settings.task_folders or None, include_defaults=bool(settings.tasks))
    loaded = [task if isinstance(task, str) else ConfigurableTask(config=task) for task in tasks]
    outcome = simple_evaluate(
        model, tasks=loaded, limit=settings.limit, task_manager=manager, bootstrap_iters=1000
    )
    for task, metrics in outcome["results"].items():
        samples = outcome["samples"].get(task, [])
        is_choice = outcome["configs"].get(task, {}).get("output_type") == "multiple_choice"
        chance = (
            sum(1 / len(s["filtered_resps"]) for s in samples) / len(samples)
            if is_choice and samples
            else None
        )
        for key, value in metrics.items():
            metric, comma, variant = key.partition(",")
            if comma and not metric.endswith("_stderr"):
                stderr = metrics.get(f"{metric}_stderr,{variant}")
                name = metric if variant == "none" else key
                yield Result(task, name, float(value), stderr if isinstance(stderr, float) else None, chance)
