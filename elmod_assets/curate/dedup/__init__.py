"""Exact copies, near copies and repeated passages, within a source and against earlier ones."""
