"""Size, memory and speed of a preset's exports, with random weights.

python -m benchmarks.exports [PRESET] [--formats gguf executorch web] [--folder DIR]
"""

import argparse
import re
import subprocess
import tempfile
import time
from pathlib import Path

import torch
from safetensors.torch import save_file

from benchmarks.browser import time_page
from benchmarks.measuring import in_own_process
from elmod_assets.export import agreement
from elmod_assets.export.runtimes.source import Source
from elmod_assets.model.network import Network
from elmod_assets.model.shape import Shape
from elmod_assets.recipe.learning import Model, Tokenizer
from elmod_assets.sample.pack import pages
from elmod_assets.tokens import bpe


def random_weights(source: Source) -> None:
    with torch.device("meta"):
        network = Network(source.shape)
    save_file(
        {name: network.initial(name, p.shape, 0) for name, p in network.named_parameters()}, source.weights
    )


def measure(title: str, step, *arguments) -> None:
    started = time.perf_counter()
    result, peak = in_own_process(step, *arguments)
    print(f"{title}: {time.perf_counter() - started:.0f} s, {peak / 1024:.1f} GiB {result or ''}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("preset", nargs="?", default="2.7b")
    parser.add_argument("--formats", nargs="+", default=["gguf", "executorch"])
    parser.add_argument("--folder", help="With room for 23 GB.")
    options = parser.parse_args()
    shape = Shape(65_024, **Model(preset=options.preset).model_dump(exclude={"preset"}))
    with tempfile.TemporaryDirectory(dir=options.folder) as name:
        source = Source(Path(name, "weights"), shape, Path(name, "tokenizer.json"), chat=True)
        bpe.train((page["text"] for page in pages()), Tokenizer()).save(str(source.tokenizer_file))
        measure("random weights", random_weights, source)
        for kind in options.formats:
            (folder := Path(name, kind)).mkdir()
            measure(f"{kind}, writing", agreement.write, kind, source, folder)
            measure(f"{kind}, checking", agreement.check, kind, source, folder, [])
            if kind == "gguf":
                command = [
                    "llama-completion",
                    *"-m model-q8_0.gguf -p Hallo -n 32 -no-cnv --ignore-eos".split(),
                ]
                done = subprocess.run(command, cwd=folder, capture_output=True, errors="replace", check=True)
                print(*re.findall(r"  eval time.*", done.stderr))
            if kind == "web":
                time_page(folder)


if __name__ == "__main__":
    main()
