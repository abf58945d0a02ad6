"""Running lm-eval: its own tasks, and cloze tasks made from files of items."""

import contextlib
import io
import logging
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple
from unittest.mock import DEFAULT, patch

import polars as pl

from elmod_assets.evaluate.models import Subject
from elmod_assets.recipe.language import FOLDER, Language, load_language
from elmod_assets.recipe.learning import Evaluation
from elmod_assets.text.nltk_data import no_nltk_downloads
from elmod_assets.text.normalize import language_of

_QUESTIONS = 0.2  # with fewer question marks, the items are texts to be continued


class Result(NamedTuple):
    task: str
    metric: str
    value: float
    stderr: float | None
    chance: float | None


def language_in(texts: list[str], target: Language) -> Language:
    """Returns the language of the texts, or `target` if ELMOD has no file for theirs."""
    code = language_of(" ".join(texts[:200]))
    return load_language(code) if code != target.code and (FOLDER / f"{code}.yaml").exists() else target


def _prompt(items: pl.DataFrame, target: Language) -> str:
    if items["question"].str.contains("?", literal=True).sum() < _QUESTIONS * items.height:
        return "{question}"
    return language_in(items["question"].to_list(), target).cloze_prompt


def task_of(
    name: str, rows: list[dict[str, Any]], kind: str, metrics: Iterable[str], **options: Any
) -> dict[str, Any]:
    """Returns the configuration of an lm-eval task. Each row's `query` is what the model is asked."""
    import datasets

    return {
        "task": name,
        "custom_dataset": lambda **_: datasets.DatasetDict(test=datasets.Dataset.from_list(rows)),
        "test_split": "test",
        "output_type": kind,
        "doc_to_text": lambda row: row["query"],
        "metric_list": [{"metric": m, "aggregation": "mean", "higher_is_better": True} for m in metrics],
        **options,
    }


def cloze_task(name: str, items: pl.DataFrame, target: Language) -> dict[str, Any]:
    """Returns a task that scores each answer's text, and not its letter, which a small model cannot use."""
    prompt = _prompt(items, target)
    rows = []
    for item in items.iter_rows(named=True):
        query = prompt.replace("{question}", item["question"])
        if item["passage"]:
            query = f"{item['passage']}\n{query}"
        rows.append({"query": query, "choices": item["choices"], "gold": item["answer"]})
    readers = {"doc_to_choice": lambda row: row["choices"], "doc_to_target": lambda row: row["gold"]}
    return task_of(name, rows, "multiple_choice", ("acc", "acc_norm"), **readers)


def run_tasks(
    subject: Subject,
    tasks: list[str | dict[str, Any]],
    settings: Evaluation,
    answer_tokens: int | None = None,
) -> list[Result]:
    """Runs the tasks on the model. With `answer_tokens`, they are asked through the chat template."""
    from lm_eval import simple_evaluate
    from lm_eval.api.task import ConfigurableTask
    from lm_eval.models.huggingface import HFLM
    from lm_eval.tasks import TaskManager

    logging.getLogger("lm_eval").setLevel(logging.ERROR)
    model = HFLM(subject.model, tokenizer=subject.tokenizer, batch_size=settings.batch_size)
    # Indexing lm-eval's thousands of task files takes seconds.
    named = any(isinstance(task, str) for task in tasks)
    manager = TaskManager(include_path=settings.task_folders or None, include_defaults=named)
    # It would ask git and pip about the machine, which takes seconds and prints their errors.
    no_questions = patch.multiple("lm_eval.evaluator", get_git_commit_hash=DEFAULT, add_env_info=DEFAULT)
    no_progress_bars = contextlib.redirect_stderr(io.StringIO())
    with no_progress_bars, no_questions, no_nltk_downloads():
        outcome = simple_evaluate(
            model,
            tasks=[task if isinstance(task, str) else ConfigurableTask(config=task) for task in tasks],
            limit=settings.limit,
            task_manager=manager,
            bootstrap_iters=1000,
            apply_chat_template=bool(answer_tokens),
            gen_kwargs={"max_gen_toks": answer_tokens} if answer_tokens else None,
        )
    return list(_results(outcome))


def _results(outcome: dict[str, Any]) -> Iterator[Result]:
    for task, metrics in outcome["results"].items():
        samples, config = outcome["samples"].get(task, []), outcome["configs"].get(task, {})
        is_choice = config.get("output_type") == "multiple_choice" and not config.get("process_results")
        chances = [1 / len(sample["filtered_resps"]) for sample in samples if is_choice]
        chance = sum(chances) / len(chances) if chances else None
        for key, value in metrics.items():
            metric, comma, variant = key.partition(",")
            if comma and not metric.endswith("_stderr"):
                stderr = metrics.get(f"{metric}_stderr,{variant}")
                name = metric if variant == "none" else key
                yield Result(task, name, float(value), stderr if isinstance(stderr, float) else None, chance)
