"""Asking a language model, without ever paying for an answer twice."""
