"""How large a model the page can load."""

from elmod_assets.errors import ElmodError
from elmod_assets.model.shape import Shape

# wllama's memory ends at 4 GiB, which is 4.29 GB. The rest is for the program and its buffers.
MAX_BYTES = 4_000_000_000
# Its compat build hangs on reading weights into an address above 2 GiB.
MAX_COMPAT_BYTES = 1_900_000_000
_WEIGHT_BYTES = 34 / 32  # q8_0 has a 16-bit scale for every 32 weights


def bytes_per_token(shape: Shape) -> int:
    """Returns the size of a token's keys and values, at 16 bits."""
    return 2 * 2 * shape.layers * shape.kv_heads * shape.head_size


def bytes_needed(shape: Shape) -> int:
    """Returns the size of the weights and of a full context."""
    return round(shape.parameters * _WEIGHT_BYTES) + shape.context * bytes_per_token(shape)


def check_fits(shape: Shape) -> None:
    needed = bytes_needed(shape)
    if needed > MAX_BYTES:
        raise ElmodError(
            f"This model takes {needed / 1e9:.2f} GB with its context, and the web page can load "
            f"{MAX_BYTES / 1e9:.0f} GB, which is enough for the preset 2.7b; use --format gguf or executorch."
        )
