"""A real llama-server on loopback, by default with the demo's chat model."""

import json
import subprocess
from contextlib import contextmanager
from pathlib import Path

import httpx
from fetch_models import CHAT, FILES
from support import free_port, program, wait_for


def _convert(path):
    import gguf
    from huggingface_hub import snapshot_download
    from safetensors.torch import load_file

    folder = Path(snapshot_download(CHAT, local_files_only=True, **FILES))
    config, tokenizer = (
        json.loads((folder / f"{name}.json").read_bytes()) for name in ("config", "tokenizer")
    )
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads["q_proj"])
    writer.add_head_count_kv(heads["k_proj"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    tokens, special = (
        sorted(tokenizer["model"]["vocab"], key=tokenizer["model"]["vocab"].get),
        len(tokenizer["added_tokens"]),
    )
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if n < special else gguf.TokenType.NORMAL for n in range(len(tokens))]
    )
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer, quiet=True)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, weight in load_file(folder / "model.safetensors").items():
        if count := heads.get(name.split(".")[-2]):  # llama.cpp rotates neighbours, and Transformers halves
            weight = weight.unflatten(0, (count, 2, -1)).transpose(1, 2).flatten(0, 2)
        writer.add_tensor(
            names.get_name(name, [".weight"]),
            (weight.half() if weight.dim() == 2 else weight.float()).numpy(),
        )
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@contextmanager
def llama_server(folder, model=None):
    executable, port = program("llama-server"), free_port()
    if not model:
        _convert(model := folder / "model.gguf")
    command = [executable, "-m", model, *f"--host 127.0.0.1 --port {port} -c 8192 -np 4".split()]

    def is_up():
        assert process.poll() is None, (folder / "llama.log").read_text()
        try:
            return httpx.get(f"http://127.0.0.1:{port}/health", trust_env=False).is_success
        except httpx.TransportError:
            return False

    with (
        (folder / "llama.log").open("w") as log,
        subprocess.Popen(command, stdout=log, stderr=log) as process,
    ):
        try:
            wait_for(is_up)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            process.kill()
