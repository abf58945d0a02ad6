"""Loading a pretrained model that the recipe names."""

from collections.abc import Callable
from typing import Any

from elmod_assets.errors import ElmodError


def pretrained(load: Callable[..., Any], name: str, setting: str, **options: Any) -> Any:
    """Returns `load(name)`. A model that is on disk is used without asking the hub for a newer one."""
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        try:
            return load(name, local_files_only=True, **options)
        except OSError, ValueError:
            return load(name, **options)
    except (OSError, ValueError) as error:
        cause = str(error).partition("\n")[0].rstrip(".")
        raise ElmodError(f"{name} cannot be loaded ({cause}); check {setting} and the network.") from None


def _whole_tokenizer(name: str, **options: Any) -> Any:
    """Refuses the empty tokenizer that Transformers makes up if it finds only the model's configuration."""
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(name, **options)
    if len(tokenizer) <= len(tokenizer.all_special_ids):
        raise OSError("it has no tokenizer")
    return tokenizer


def pretrained_tokenizer(name: str, setting: str) -> Any:
    return pretrained(_whole_tokenizer, name, setting)
