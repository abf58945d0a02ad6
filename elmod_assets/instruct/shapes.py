"""One conversation from a row, in any of the shapes that instruction data comes in."""

import json
from collections.abc import Iterator
from typing import Any

from elmod_assets.crawl.tables import Row, encodable
from elmod_assets.curate.items import item_of
from elmod_assets.recipe.release import Conversations
from elmod_assets.tokens.chat import ASSISTANT, SYSTEM, USER, Message

_ROLES = {
    SYSTEM: SYSTEM,
    "developer": SYSTEM,
    **dict.fromkeys((USER, "human", "prompter"), USER),
    **dict.fromkeys((ASSISTANT, "gpt", "chatgpt", "bot", "model"), ASSISTANT),
}
_LISTS = ("messages", "conversations", "conversation")
_QUESTIONS = ("instruction", "question", "prompt", "query", "frage", "input")
_ADDITIONS = ("input", "context", "kontext")
_ANSWERS = ("output", "response", "answer", "completion", "antwort")
_SYSTEMS = ("system", "system_prompt")
_CHOICES = ("choices", "endings", "options", "option1", "option_a", "sol1")


class Unusable(Exception):
    """Its argument is the reason."""


def _parsed(value: Any) -> Any:
    """A table's cell holds a list as JSON."""
    try:
        return json.loads(value) if isinstance(value, str) else value
    except ValueError, RecursionError:
        raise Unusable("unknown_shape") from None


def _text(value: Any) -> str:
    if isinstance(value, list) and all(isinstance(p, dict) and p.get("type") == "text" for p in value):
        value = "\n".join(_text(part.get("text")) for part in value)
    if isinstance(value, list | dict | bytes):
        raise Unusable("not_text")
    return encodable("" if value is None else str(value)).replace("\r\n", "\n").strip()


def _first(row: Row, names: tuple[str, ...]) -> str | None:
    return next((name for name in names if name in row), None)


def _message(turn: Any) -> Message:
    if not isinstance(turn, dict):
        raise Unusable("missing_role")
    turn = {str(key).lower(): value for key, value in turn.items() if value is not None}
    if not (role := _text(turn.get("role", turn.get("from"))).lower()):
        raise Unusable("missing_role")
    if role not in _ROLES or turn.get("tool_calls"):
        raise Unusable("unknown_role")
    return Message(_ROLES[role], _text(turn.get(_first(turn, ("content", "value", "text")) or "")))


def _best_branch(node: Any) -> Iterator[Message]:
    """Of an Open Assistant tree. Rank 0 is the reply that people liked best."""
    while node:
        yield _message(node)
        replies = [r for r in node.get("replies") or () if isinstance(r, dict) and not r.get("deleted")]
        node = min(replies, key=lambda r: r["rank"] if isinstance(r.get("rank"), int) else 1e9, default=None)


def _choice(row: Row) -> list[Message]:
    """The answer's text, since its letter alone would teach nothing."""
    try:
        item = item_of(row, 0)
    except ValueError, KeyError, TypeError:
        raise Unusable("unknown_shape") from None
    question = "\n".join([item.passage, item.question, *(f"- {choice}" for choice in item.choices)])
    answer = None if item.answer is None else item.choices[item.answer]
    return [Message(USER, _text(question)), Message(ASSISTANT, _text(answer))]


def _columns(row: Row, source: Conversations) -> list[Message]:
    question = _first(row, (source.question_column.lower(),) if source.question_column else _QUESTIONS)
    answer = _first(row, (source.answer_column.lower(),) if source.answer_column else _ANSWERS)
    if not question:
        raise Unusable("unknown_shape")
    history = _parsed(row.get("history") or [])
    if not isinstance(history, list) or not all(isinstance(p, list) and len(p) == 2 for p in history):
        raise Unusable("unknown_shape")
    parts = [_text(row.get(name)) for name in dict.fromkeys((question, *_ADDITIONS)) if name != answer]
    pairs = [*history, ("\n\n".join(filter(None, parts)), row.get(answer or ""))]
    return [
        Message(r, _text(text)) for pair in pairs for r, text in zip((USER, ASSISTANT), pair, strict=True)
    ]


def _messages(row: Row, source: Conversations) -> list[Message]:
    if source.question_column or source.answer_column:
        return _columns(row, source)
    if name := _first({key: value for key, value in row.items() if value}, _LISTS):
        if not isinstance(turns := _parsed(row[name]), list):
            raise Unusable("unknown_shape")
        return [_message(turn) for turn in turns]
    if isinstance(row.get("prompt"), dict):
        branch = list(_best_branch(row["prompt"]))
        return branch[: len(branch) // 2 * 2] or branch
    return _choice(row) if any(row.get(name) for name in _CHOICES) else _columns(row, source)


def variants(row: Row) -> list[Row]:
    """Self-Instruct gives one instruction several pairs of input and output."""
    instances = row.get("instances")
    several = isinstance(instances, list) and instances and all(isinstance(i, dict) for i in instances)
    return [row | instance for instance in row["instances"]] if several else [row]


def conversation_of(row: Row, source: Conversations) -> list[Message]:
    """Perhaps a system message, then the user and the assistant in turn, and the assistant last."""
    turns = _messages(row, source)
    system = _text(row.get(_first(row, _SYSTEMS) or ""))
    if turns and turns[0].role == SYSTEM:
        system = turns.pop(0).content or system
    if any(turn.role != (USER, ASSISTANT)[place % 2] for place, turn in enumerate(turns)):
        raise Unusable("roles_out_of_order")
    if not turns or not all(turn.content for turn in turns[::2]):
        raise Unusable("empty_question")
    if len(turns) % 2 or not all(turn.content for turn in turns[1::2]):
        raise Unusable("empty_answer")
    return [*[Message(SYSTEM, system)] * bool(system), *turns]
