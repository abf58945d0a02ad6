"""The signals that a recipe adds to the built-in ones."""
