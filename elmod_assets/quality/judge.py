"""Having an LLM judge a sample of the crawls. The workers draw it, ask, and read the replies."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from elmod_assets.curate.corpus import FINAL
from elmod_assets.curate.exclusions import EXCLUSIONS
from elmod_assets.curate.parts import beginning
from elmod_assets.curate.sampling import Population, Portion, portions
from elmod_assets.errors import ElmodError, NotBuilt
from elmod_assets.llm.asking import Slice, asking_for
from elmod_assets.llm.client import LanguageModel
from elmod_assets.llm.messages import Reply, Request
from elmod_assets.llm.stored import StoredReplies
from elmod_assets.store.files import publishing
from elmod_assets.store.job import Job
from elmod_assets.store.stage import Catalog

TOPICS = """business culture education entertainment environment food health history home law politics
    religion science sport technology travel other""".split()
Label = tuple[str | None, str | None, str, float | None, str | None, str | None]  # a row of the labels
_SAMPLE = pl.Schema(dict.fromkeys(("doc_id", "url", "text"), pl.String()))
_REPLY_TOKENS = 160
_REPLY = {
    "type": "object",
    "properties": {
        "reason": {"type": "string", "maxLength": 200},
        "score": {"type": "integer", "enum": [0, 1, 2, 3, 4, 5]},
        "topic": {"type": "string", "enum": TOPICS},
    },
    "required": ["reason", "score", "topic"],
    "additionalProperties": False,
}


def judgement(reply: Reply) -> tuple[float | None, str | None, str | None]:
    """Returns the score and the topic, or the reason why there are none. Servers may ignore the schema."""
    if reply.failure:
        return None, None, reply.failure
    answer = reply.answer
    try:
        parsed: Any = json.loads(answer[answer.index("{") : answer.rindex("}") + 1], strict=False)
        score, topic = parsed["score"], str(parsed.get("topic")).strip().lower()
    except ValueError, KeyError, RecursionError:
        return None, None, "invalid_json"
    if type(score) not in (int, float) or score not in range(6):
        return None, None, "invalid_score"
    return float(score), topic if topic in TOPICS else None, None


def rubric_of(catalog: Catalog) -> str:
    return catalog.profile().language.prompts.judge.replace("{topics}", ", ".join(TOPICS))


def _write_portion(portion: Portion, judge_words: int, path: Path) -> int:
    """Writes what the judge reads of the portion's documents, and returns their number."""
    rows = [
        (doc_id, url, beginning(text, judge_words))
        for batch in portion.batches("url")
        for doc_id, url, text in batch.select(_SAMPLE.names()).iter_rows()
    ]
    with publishing(path, flush=False) as file:
        pl.DataFrame(rows, _SAMPLE, orient="row").write_parquet(file)
    return len(rows)


def _requests(rubric: str, documents: pl.DataFrame) -> Iterator[Request]:
    for doc_id, text in documents.select("doc_id", "text").iter_rows():
        yield Request(doc_id, rubric, text, _REPLY_TOKENS, temperature=0, json_schema=_REPLY)


def _ask(rubric: str, model: LanguageModel, slices: list[Slice[Path]]) -> None:
    samples = (pl.read_parquet(own.shard.read_bytes())[own.start : own.end] for own in slices)
    for _ in model.replies(request for sample in samples for request in _requests(rubric, sample)):
        pass


@dataclass(frozen=True)
class JudgedSample:
    """Where the sample and the judge's replies are. It holds no text, so it can be sent to a worker."""

    files: list[Path]
    rubric: str
    stored: StoredReplies

    def labels(self, counts: Counter[str]) -> Iterator[Label]:
        for path in self.files:
            sample = pl.read_parquet(path.read_bytes())
            replies = self.stored.replies(_requests(self.rubric, sample))
            for (doc_id, url, text), reply in zip(sample.iter_rows(), replies, strict=True):
                counts.update(judged=1, tokens_in=reply.tokens_in, tokens_out=reply.tokens_out)
                yield doc_id, url, text, *judgement(reply)


def judge_sample(job: Job) -> JudgedSample:
    catalog, settings, rubric = job.catalog, job.recipe.quality, rubric_of(job.catalog)
    crawls = [
        Population.of(catalog, crawl, FINAL) for crawl in catalog.crawls if catalog.find(EXCLUSIONS, crawl)
    ]
    drawn = portions(crawls, settings.judged_documents, job.recipe.seed)
    if not drawn:
        raise NotBuilt("The judge needs documents, but no crawl is curated yet; build one first.")
    if not rubric:
        raise ElmodError(
            f"The language {job.recipe.language} has no prompts.judge; add one, or set quality.labels."
        )
    files = [job.shared_scratch / f"sample-{number}.parquet" for number in range(len(drawn))]
    with asking_for(job, settings.judge_llm or job.recipe.llm) as asking:
        calls = [
            partial(_write_portion, portion, settings.judge_words, path)
            for portion, path in zip(drawn, files, strict=True)
        ]
        sizes = job.run(calls, asking.pool)
        asking.ask(partial(_ask, rubric), list(zip(files, sizes, strict=True)))
    return JudgedSample(files, rubric, asking.stored)
