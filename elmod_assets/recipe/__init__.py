"""Typed settings, the built-in recipes and one file per language."""
