"""Measurements of speed, memory and quality. docs/performance.md has their results."""
