"""GGUF files for llama.cpp in f16 and q8_0, and a Modelfile for Ollama."""

import json
import subprocess
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import torch

from elmod_assets.export.runtimes.source import Loaded, Source
from elmod_assets.model.network import Network
from elmod_assets.model.portable import starcoder2_weights
from elmod_assets.model.shape import NORM_EPSILON, ROPE_THETA
from elmod_assets.model.weights import Weights
from elmod_assets.tokens.bpe import TURN_END, TURN_START
from elmod_assets.tokens.chat import ASSISTANT

Kind = gguf.GGMLQuantizationType
_FILES = {16: "model-f16.gguf", 8: "model-q8_0.gguf"}
# Ollama wants the chat template in Go's syntax, and adds the start token itself.
_CHAT = (
    f'TEMPLATE """{{{{ range .Messages }}}}{TURN_START}{{{{ .Role }}}}\n{{{{ .Content }}}}{TURN_END}\n'
    f'{{{{ end }}}}{TURN_START}{ASSISTANT}\n"""\nPARAMETER stop "{TURN_END}"\n'
)


def _pattern_name(tokenizer: dict[str, Any]) -> str:
    """Returns llama.cpp's name for the way in which the tokenizer splits text. It takes no pattern."""
    splitter = json.dumps(tokenizer["pre_tokenizer"])
    if "{1,3}" in splitter:  # digits in groups of three
        return "llama-bpe"
    return "qwen2" if "Split" in splitter else "gpt-2"


def _add_metadata(writer: gguf.GGUFWriter, source: Source) -> None:
    shape = source.shape
    tokenizer = source.tokenizer
    writer.add_name("ELMOD")
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    writer.add_context_length(shape.context)
    writer.add_embedding_length(shape.width)
    writer.add_block_count(shape.layers)
    writer.add_feed_forward_length(shape.mlp_width)
    writer.add_head_count(shape.heads)
    writer.add_head_count_kv(shape.kv_heads)
    writer.add_layer_norm_eps(NORM_EPSILON)
    writer.add_rope_freq_base(ROPE_THETA)
    stored = json.loads(source.tokenizer_file.read_bytes())
    known = len(tokenizer)  # the network's vocabulary is padded beyond this
    special = {token["id"] for token in stored["added_tokens"]}
    types = [gguf.TokenType.CONTROL if n in special else gguf.TokenType.NORMAL for n in range(known)]
    unused = [f"[unused {n}]" for n in range(known, shape.vocab_size)]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(_pattern_name(stored))
    writer.add_token_list(tokenizer.convert_ids_to_tokens(range(known)) + unused)
    writer.add_token_types(types + [gguf.TokenType.UNUSED] * len(unused))
    writer.add_token_merges([" ".join(pair) for pair in stored["model"]["merges"]])
    writer.add_bos_token_id(tokenizer.bos_token_id)
    writer.add_eos_token_id(tokenizer.eos_token_id)
    writer.add_pad_token_id(tokenizer.pad_token_id)
    writer.add_add_bos_token(True)
    if source.chat:
        writer.add_chat_template(tokenizer.chat_template)


def _kind(size: torch.Size, bits: int) -> Kind:
    """Returns the type that a tensor is stored in. q8_0 needs rows that divide into blocks of 32."""
    if len(size) == 1:
        return Kind.F32
    return Kind.Q8_0 if bits == 8 and size[1] % 32 == 0 else Kind.F16


def write_model(source: Source, path: Path, bits: int, part_bytes: int | None = None) -> None:
    """Writes a GGUF. The list of tensors comes first, so that they can then be converted one at a time.

    A model over `part_bytes` is split between tensors, into files that are numbered as llama.cpp expects.
    """
    writer = gguf.GGUFWriter(path, "starcoder2", split_max_size=part_bytes or 0)
    shape = source.shape
    weights = Weights(source.weights)
    _add_metadata(writer, source)
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0 if bits == 8 else gguf.LlamaFileType.MOSTLY_F16)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.STARCODER2, shape.layers)
    with torch.device("meta"):
        outline = Network(shape).state_dict()
    for name, tensor in starcoder2_weights({name: outline[name] for name in weights}, shape):
        kind = _kind(tensor.shape, bits)
        in_bytes = gguf.quant_shape_to_byte_shape(tensor.shape, kind)
        gguf_name = names.get_name(name, [".weight", ".bias"]) or name
        writer.add_tensor_info(gguf_name, in_bytes, np.dtype(np.uint8), int(np.prod(in_bytes)), kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    for _, tensor in starcoder2_weights(weights, shape):
        writer.write_tensor_data(gguf.quantize(tensor.numpy(), _kind(tensor.shape, bits)))
    writer.close()


def write(source: Source, folder: Path) -> None:
    for bits, name in _FILES.items():
        write_model(source, folder / name, bits)
    modelfile = f"FROM ./{_FILES[8]}\nPARAMETER num_ctx {source.shape.context}\n"
    if source.chat:
        modelfile += _CHAT
    (folder / "Modelfile").write_text(modelfile, encoding="utf-8")


def _run(program: str, model: Path, *options: object) -> str:
    command = [program, "--model", str(model), "--threads", str(torch.get_num_threads()), *map(str, options)]
    done = subprocess.run(command, capture_output=True, errors="replace", stdin=subprocess.DEVNULL)
    if done.returncode:
        raise RuntimeError(f"{program} ended with status {done.returncode}: {done.stderr.strip()[-200:]}")
    return done.stdout


def _read(model: Path, text: str) -> tuple[list[int], np.ndarray]:
    """Returns llama.cpp's token ids for the text, and its logits for them."""
    with tempfile.TemporaryDirectory() as folder:
        prompt = Path(folder, "prompt")
        results = Path(folder, "results.gguf")
        prompt.write_bytes(text.encode())
        _run("llama-results", model, "--binary-file", prompt, "--no-escape", "--output", results)
        tensors = {tensor.name: np.array(tensor.data) for tensor in gguf.GGUFReader(results).tensors}
    return tensors["tokens"].tolist(), tensors["logits"].reshape(len(tensors["tokens"]), -1)


def _speed(model: Path, tokens: int) -> float:
    options = ("--n-prompt", 0, "--n-gen", tokens, "--repetitions", 1, "--output", "json")
    return json.loads(_run("llama-bench", model, *options))[0]["avg_ts"]


def load_model(source: Source, bits: int, first: Path, *rest: Path) -> Loaded:
    return Loaded(first, bits, partial(_read, first), partial(_speed, first, source.timed_tokens), rest)


def loaded(source: Source, folder: Path) -> Iterator[Loaded]:
    for bits, name in _FILES.items():
        yield load_model(source, bits, folder / name)
