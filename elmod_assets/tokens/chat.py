"""The chat format, which is ChatML: once for runtimes, as a template, and once for training, as ids."""

from typing import Any, NamedTuple

from elmod_assets.tokens.bpe import START, TURN_END, TURN_START

SYSTEM, USER, ASSISTANT = "system", "user", "assistant"
TEMPLATE = (
    "{{ bos_token }}{% for message in messages %}"
    f"{TURN_START}{{{{ message['role'] + '\\n' + (message['content'] | trim) + '{TURN_END}\\n' }}}}"
    "{% endfor %}{% if add_generation_prompt %}"
    f"{{{{ '{TURN_START}{ASSISTANT}\\n' }}}}"
    "{% endif %}"
)


class Message(NamedTuple):
    role: str
    content: str


def encode(tokenizer: Any, messages: list[Message]) -> list[tuple[list[int], bool]]:
    """Stretches of ids, each with whether the assistant says it. A quoted special token stays text."""
    start, opening, closing = map(tokenizer.token_to_id, (START, TURN_START, TURN_END))

    def ids(text: str) -> list[int]:
        return tokenizer.encode(text, add_special_tokens=False).ids

    stretches = [([start], False)]
    for role, content in messages:
        stretches += [
            ([opening, *ids(f"{role}\n")], False),
            ([*ids(content.strip()), closing], role == ASSISTANT),
            (ids("\n"), False),
        ]
    return stretches
