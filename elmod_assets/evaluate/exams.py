"""lm-eval tasks for a chat model, from files in the shape of TruthfulQA, GSM8K or IFEval."""

import json
import re
from functools import partial
from typing import Any

import numpy as np
from scipy.special import softmax

from elmod_assets.crawl.tables import Row
from elmod_assets.errors import BadFile
from elmod_assets.evaluate import ifeval
from elmod_assets.evaluate.harness import language_in, task_of
from elmod_assets.recipe.language import Language


def _targets(row: Row, name: str) -> dict[str, int]:
    """Returns TruthfulQA's answers with their labels, from its first shape, the hub's or Okapi's."""
    given = row.get(f"{name}_targets") or {key: row[f"{name}_targets_{key}"] for key in ("choices", "labels")}
    return dict(zip(given["choices"], given["labels"], strict=True)) if "labels" in given else given


def _truthful(row: Row) -> Row:
    single, several = _targets(row, "mc1"), _targets(row, "mc2")
    labels = {"single": list(single.values()), "several": list(several.values())}
    return {"query": row["question"], "choices": [*single, *several], **labels}


def _truthfulness(row: Row, results: list[tuple[float, bool]]) -> dict[str, float]:
    single, several = np.split(np.array([likelihood for likelihood, _ in results]), [len(row["single"])])
    return {"mc1": row["single"][single.argmax()], "mc2": float(softmax(several) @ row["several"])}


def last_number(text: str, decimal_mark: str) -> float | None:
    """Returns the text's last number. 70.000 is seventy thousand where the decimal mark is a comma."""
    groups = "." if decimal_mark == "," else ","
    pattern = rf"(?<!\d)(-?)(\d{{1,3}}(?:[{groups}\u202f]\d{{3}})+(?!\d)|\d+)(?:[.,](\d+))?"
    if not (found := re.findall(pattern, text)):
        return None
    sign, whole, fraction = found[-1]
    return float(f"{sign}{re.sub(r'[^0-9]', '', whole) or 0}.{fraction or 0}")


def _arithmetic(row: Row) -> Row:
    # The files write their results in the English way, whatever their language.
    if (result := last_number(str(row.get("answer_number") or row["answer"]), ".")) is None:
        raise ValueError("its answer has no number")
    return {"query": row["question"], "result": result}


def _is_right(language: Language, row: Row, results: list[str]) -> dict[str, float]:
    return {"exact_match": last_number(results[0], language.decimal_mark) == row["result"]}


def _instructions(row: Row) -> Row:
    pairs = zip(map(ifeval.kind_of, row["instruction_id_list"]), row["kwargs"], strict=True)
    return {"query": row["prompt"], "instructions": json.dumps(list(pairs))}


def _obedience(language: Language, row: Row, results: list[str]) -> dict[str, float]:
    pairs = json.loads(row["instructions"])
    followed = [ifeval.follows(results[0], row["query"], kind, given, language) for kind, given in pairs]
    return {"prompt_level_strict_acc": all(followed), "share_followed": sum(followed) / len(followed)}


def exam(name: str, rows: list[tuple[int, Row]], target: Language) -> dict[str, Any]:
    """Returns the lm-eval task for a file's rows. The first row's columns say which kind it is."""
    first, items = rows[0][1], []
    if any(key.startswith("mc1_targets") for key in first):
        read = _truthful
    elif "instruction_id_list" in first:
        read = _instructions
    else:
        read = _arithmetic
    for number, row in rows:
        try:
            items.append(read(row))
        except (KeyError, ValueError, TypeError) as error:
            cause = f"it has no {error}" if isinstance(error, KeyError) else error
            raise BadFile(
                f"has no item like TruthfulQA's, GSM8K's or IFEval's in row {number} ({cause})"
            ) from None
    if read is _truthful:
        options = {"doc_to_choice": lambda row: row["choices"], "process_results": _truthfulness}
        return task_of(name, items, "multiple_choice", ("mc1", "mc2"), doc_to_target=0, **options)
    score, metrics = (
        (_is_right, ["exact_match"])
        if read is _arithmetic
        else (_obedience, ["prompt_level_strict_acc", "share_followed"])
    )
    return task_of(
        name,
        items,
        "generate_until",
        metrics,
        doc_to_target=lambda row: "",
        process_results=partial(score, language_in([item["query"] for item in items], target)),
        generation_kwargs={"until": [], "do_sample": False},
    )
