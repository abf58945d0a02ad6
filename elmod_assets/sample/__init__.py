"""The demo's data, all model-written for this project: a crawl, English text, lists and a smoke test."""
