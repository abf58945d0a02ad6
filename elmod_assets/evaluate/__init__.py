"""Benchmarks through lm-eval, and bits per byte on held-out text."""
