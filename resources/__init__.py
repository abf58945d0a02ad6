"""Dagster resources: the store, compute, the LLM and the trainer."""
