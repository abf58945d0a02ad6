"""The learned extractor: a page is split into blocks, and a small model chooses those of the main text."""
