"""ELMOD: from Common Crawl to a German-first language model, as one Dagster asset graph."""
