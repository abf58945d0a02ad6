"""Dagster sensors: new crawls, the inbox folder, and what follows from them."""
