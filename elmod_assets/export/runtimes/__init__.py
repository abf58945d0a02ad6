"""One module for each runtime. Its `write` makes the files, and its `loaded` runs them."""
