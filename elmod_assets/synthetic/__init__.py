"""Text written by an LLM from documents of the corpus."""
