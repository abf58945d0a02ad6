"""Downloads the small models that some tests run, and wllama."""

from huggingface_hub import snapshot_download

from elmod_assets.export.web import wllama

CHAT, TRANSLATOR, GPT2 = MODELS = (
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "google-t5/t5-small",
    "openai-community/gpt2",
)
EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
FILES = {"allow_patterns": ["*.json", "model.safetensors", "*.txt", "*.model"], "ignore_patterns": ["onnx/*"]}

if __name__ == "__main__":
    for name in (*MODELS, EMBEDDER):
        snapshot_download(name, **FILES)
    wllama.fetch()
