"""ELMOD: from Common Crawl to a German-first language model, as one Dagster asset graph."""

import logging
import os

# Hugging Face's libraries would otherwise report on their use, and count the data sets that are loaded.
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_UPDATE_DOWNLOAD_COUNTS", "0")
# ExecuTorch brings torchao, which Transformers then imports, and which complains of GPU kernels it lacks.
for _name in ("torchao", "torch.utils._pytree"):
    logging.getLogger(_name).addFilter(lambda record: record.levelno >= logging.ERROR)
