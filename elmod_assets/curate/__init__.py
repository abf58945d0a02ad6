"""Filters, deduplication, masking and decontamination."""
