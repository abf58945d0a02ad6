"""A program for ExecuTorch's LLM runner: 8-bit weights through XNNPACK, and a cache of keys and values."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import EdgeCompileConfig, ExecutorchBackendConfig, to_edge_transform_and_lower
from executorch.exir.passes import MemoryPlanningPass
from executorch.extension.llm.custom_ops import custom_ops  # noqa: F401  (registers torch.ops.llama)
from executorch.extension.llm.runner import GenerationConfig, TextLLMRunner
from executorch.kernels import quantized  # noqa: F401  (registers the 8-bit embedding)
from executorch.runtime import Runtime
from pytorch_tokenizers import CppHFTokenizer
from torch import Tensor, nn
from torchao import quantization

from elmod_assets.export.runtimes.source import Loaded, Source, rate
from elmod_assets.model.network import Network, rotations
from elmod_assets.model.weights import load_network

_PROGRAM = "model.pte"
_AT_ONCE = 128  # tokens; the runner feeds a longer prompt in pieces, and memory is planned for one piece
_ONE_BY_ONE = 4  # of a text's last tokens, so that a check goes through the cache as generating does


class _Cache(nn.Module):
    """One layer's attention, with the keys and values of the tokens so far."""

    keys: Tensor
    values: Tensor

    def __init__(self, network: Network) -> None:
        super().__init__()
        shape = network.shape
        self.scale = shape.attention_scale
        for name in ("keys", "values"):
            zeros = torch.zeros(1, shape.context, shape.kv_heads, shape.head_size)
            self.register_buffer(name, zeros, persistent=False)

    def forward(self, start: int, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        torch.ops.llama.update_cache(k, self.keys, start)
        torch.ops.llama.update_cache(v, self.values, start)
        return torch.ops.llama.custom_sdpa(q, self.keys, self.values, start, None, 0.0, True, self.scale)


class _Stepper(nn.Module):
    """The network as the runner calls it: with the next tokens, and the position of the first of them."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network
        self.caches = nn.ModuleList(_Cache(network) for _ in network.layers)
        self.cos, self.sin = map(nn.Buffer, rotations(network.shape, network.shape.context))

    def forward(self, tokens: Tensor, input_pos: Tensor) -> Tensor:
        network = self.network
        length = tokens.shape[1]
        start: Any = input_pos[0].item()
        torch._check(start >= 0)
        torch._check(start + length <= network.shape.context)
        x = network.embed_tokens(tokens)
        cos, sin = (table.narrow(0, start, length) for table in (self.cos, self.sin))
        for layer, cache in zip(network.layers, self.caches, strict=True):
            x = layer(x, cos, sin, partial(cache, start))
        return network.lm_head(network.norm(x) / network.shape.widening)


def _quantize(network: Network) -> None:
    """Quantizes weights and activations to 8 bits. With the weights alone, the program returns garbage."""
    rows = quantization.PerAxis(0)
    embedding = quantization.IntxWeightOnlyConfig(torch.int8, rows)
    quantization.quantize_(network, embedding, lambda module, _: isinstance(module, nn.Embedding))
    quantization.quantize_(network, quantization.Int8DynamicActivationIntxWeightConfig(torch.int8, rows))


def _at_once(source: Source) -> int:
    return min(_AT_ONCE, source.shape.context - 1)


def write(source: Source, folder: Path) -> None:
    network = load_network(source.weights, source.shape, "cpu")
    _quantize(network)
    example = torch.zeros(1, 3, dtype=torch.long), torch.zeros(1, dtype=torch.long)
    length = torch.export.Dim("length", max=_at_once(source))
    with torch.no_grad():
        traced = torch.export.export(_Stepper(network), example, dynamic_shapes=({1: length}, None))
    metadata = {
        "get_bos_id": source.tokenizer.bos_token_id,
        "get_eos_ids": source.end_ids,
        "get_vocab_size": source.shape.vocab_size,
        "get_max_seq_len": _at_once(source),
        "get_max_context_len": source.shape.context,
        **dict.fromkeys(("use_kv_cache", "use_sdpa_with_kv_cache", "enable_dynamic_shape"), True),
    }
    lowered = to_edge_transform_and_lower(
        traced,
        partitioner=[XnnpackPartitioner()],
        constant_methods=metadata,
        compile_config=EdgeCompileConfig(_check_ir_validity=False),
    )
    settings = ExecutorchBackendConfig(
        do_quant_fusion_and_const_prop=True, memory_planning_pass=MemoryPlanningPass(alloc_graph_input=False)
    )
    with (folder / _PROGRAM).open("wb") as file:
        lowered.to_executorch(settings).write_to_file(file)
    source.tokenizer.save_pretrained(folder)


def _speed(source: Source, folder: Path) -> float:
    runner = TextLLMRunner(str(folder / _PROGRAM), str(folder / "tokenizer.json"))
    statistics: list[Any] = []
    settings = GenerationConfig(echo=False, max_new_tokens=source.timed_tokens, temperature=0)

    def generate() -> int:
        runner.reset()
        runner.generate("A", settings, stats_callback=statistics.append)
        return statistics[-1].num_generated_tokens + 1

    generate()  # loads the program
    return rate(generate)


def loaded(source: Source, folder: Path) -> Iterator[Loaded]:
    program = Runtime.get().load_program(folder / _PROGRAM)
    tokenizer = CppHFTokenizer()
    tokenizer.load(str(folder / "tokenizer.json"))
    method: Any = program.load_method("forward")

    def read(text: str) -> tuple[list[int], np.ndarray]:
        ids = tokenizer.encode(text, 1, 0)
        last = max(0, len(ids) - _ONE_BY_ONE)
        starts = [*range(0, last, _at_once(source)), *range(last, len(ids))]
        logits = [
            method.execute([torch.tensor([ids[start:end]]), torch.tensor([start])])[0][0].numpy().copy()
            for start, end in zip(starts, [*starts[1:], None], strict=True)
        ]
        return ids, np.concatenate(logits)

    yield Loaded(folder / _PROGRAM, 8, read, partial(_speed, source, folder))
