"""Keeping NLTK off the network. Some of lm-eval's tasks, such as `ifeval`, download its data when loaded."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch


@contextmanager
def no_nltk_downloads() -> Iterator[None]:
    """Turns `nltk.download` off, and provides a sentence splitter that knows no abbreviations.

    NLTK finds that splitter last, so it takes the trained one if the user has installed `punkt_tab`.
    """
    import nltk
    from nltk.tokenize.punkt import PunktParameters, save_punkt_params

    with tempfile.TemporaryDirectory() as folder:
        english = Path(folder, "tokenizers", "punkt_tab", "english")
        english.mkdir(parents=True)
        nltk.data.path.append(folder)
        try:
            save_punkt_params(PunktParameters(), str(english))
            with patch("nltk.download"):
                yield
        finally:
            nltk.data.path.remove(folder)
