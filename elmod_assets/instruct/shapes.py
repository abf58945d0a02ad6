"""One conversation from a row, in any of the shapes that instruction data comes in."""

import json
import math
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
# The usual names of columns, in the order in which they are tried.
_LISTS = ("messages", "conversations", "conversation")
_QUESTIONS = ("instruction", "question", "prompt", "query", "frage", "input")
_ADDITIONS = ("input", "context", "kontext")
_ANSWERS = ("output", "response", "answer", "completion", "antwort")
_SYSTEMS = ("system", "system_prompt")
_CHOICES = ("choices", "endings", "options", "option1", "option_a", "sol1")


class Unusable(Exception):
    """A row is no conversation. The argument is the reason, as the funnel counts it."""


def _parsed(value: Any) -> Any:
    """Parses a string as JSON, which is how a table's cell holds a list."""
    try:
        return json.loads(value) if isinstance(value, str) else value
    except ValueError, RecursionError:
        raise Unusable("unknown_shape") from None


def _text(value: Any) -> str:
    """Returns a message's content as clean text. It may be a list of parts, as in OpenAI's format."""
    if isinstance(value, list) and all(
        isinstance(part, dict) and part.get("type") == "text" for part in value
    ):
        value = "\n".join(_text(part.get("text")) for part in value)
    if isinstance(value, list | dict | bytes):
        raise Unusable("not_text")
    return encodable("" if value is None else str(value)).replace("\r\n", "\n").strip()


def _first(row: Row, names: tuple[str, ...]) -> str | None:
    """Returns the first of the names that the row has."""
    return next((name for name in names if name in row), None)


def _first_text(row: Row, names: tuple[str, ...]) -> str:
    name = _first(row, names)
    return _text(row[name]) if name else ""


def _message(turn: Any) -> Message:
    if not isinstance(turn, dict):
        raise Unusable("missing_role")
    turn = {str(key).lower(): value for key, value in turn.items() if value is not None}
    role = _text(turn.get("role", turn.get("from"))).lower()
    if not role:
        raise Unusable("missing_role")
    if role not in _ROLES or turn.get("tool_calls"):
        raise Unusable("unknown_role")
    return Message(_ROLES[role], _first_text(turn, ("content", "value", "text")))


def _rank(reply: dict[str, Any]) -> float:
    return reply["rank"] if isinstance(reply.get("rank"), int) else math.inf


def _best_branch(node: Any) -> Iterator[Message]:
    """Follows an Open Assistant tree along the replies that people liked best, which have rank 0."""
    while node:
        yield _message(node)
        replies = node.get("replies") or ()
        usable = [reply for reply in replies if isinstance(reply, dict) and not reply.get("deleted")]
        node = min(usable, key=_rank, default=None)


def _from_multiple_choice(row: Row) -> list[Message]:
    """Returns the question with its choices, and the right choice's text. Its letter would teach nothing."""
    try:
        item = item_of(row, 0)
    except ValueError, KeyError, TypeError:
        raise Unusable("unknown_shape") from None
    question = "\n".join([item.passage, item.question, *(f"- {choice}" for choice in item.choices)])
    answer = None if item.answer is None else item.choices[item.answer]
    return [Message(USER, _text(question)), Message(ASSISTANT, _text(answer))]


def _from_columns(row: Row, source: Conversations) -> list[Message]:
    """Returns a row's question and answer, after the earlier pairs in its column `history`."""
    question = _first(row, (source.question_column.lower(),) if source.question_column else _QUESTIONS)
    answer = _first(row, (source.answer_column.lower(),) if source.answer_column else _ANSWERS)
    if not question:
        raise Unusable("unknown_shape")
    history = _parsed(row.get("history") or [])
    if not isinstance(history, list) or not all(
        isinstance(pair, list) and len(pair) == 2 for pair in history
    ):
        raise Unusable("unknown_shape")
    parts = [_text(row.get(name)) for name in dict.fromkeys((question, *_ADDITIONS)) if name != answer]
    last_pair = ("\n\n".join(filter(None, parts)), row[answer] if answer else None)
    messages = []
    for asked, answered in (*history, last_pair):
        messages += [Message(USER, _text(asked)), Message(ASSISTANT, _text(answered))]
    return messages


def _messages(row: Row, source: Conversations) -> list[Message]:
    if source.question_column or source.answer_column:
        return _from_columns(row, source)
    if name := next((name for name in _LISTS if row.get(name)), None):
        turns = _parsed(row[name])
        if not isinstance(turns, list):
            raise Unusable("unknown_shape")
        return [_message(turn) for turn in turns]
    if isinstance(row.get("prompt"), dict):
        branch = list(_best_branch(row["prompt"]))
        if len(branch) > 1 and len(branch) % 2:
            branch.pop()  # a last question that has no answer
        return branch
    if any(row.get(name) for name in _CHOICES):
        return _from_multiple_choice(row)
    return _from_columns(row, source)


def variants(row: Row) -> list[Row]:
    """Returns the row, or a row for each of its `instances`, which is how Self-Instruct has several."""
    instances = row.get("instances")
    if isinstance(instances, list) and instances and all(isinstance(item, dict) for item in instances):
        return [row | instance for instance in instances]
    return [row]


def conversation_of(row: Row, source: Conversations) -> list[Message]:
    """Returns perhaps a system message, and then pairs of the user's and the assistant's.

    It raises `Unusable` for a row that has no such conversation.
    """
    turns = _messages(row, source)
    system = _first_text(row, _SYSTEMS)
    if turns and turns[0].role == SYSTEM:
        system = turns.pop(0).content or system
    if any(turn.role != (USER, ASSISTANT)[place % 2] for place, turn in enumerate(turns)):
        raise Unusable("roles_out_of_order")
    if not turns or not all(turn.content for turn in turns[::2]):
        raise Unusable("empty_question")
    if len(turns) % 2 or not all(turn.content for turn in turns[1::2]):
        raise Unusable("empty_answer")
    return [Message(SYSTEM, system), *turns] if system else turns
