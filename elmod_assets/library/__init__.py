"""ELMOD from Python. The package `elmod_assets` itself hands out these names."""
