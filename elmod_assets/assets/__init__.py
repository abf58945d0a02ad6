"""The Dagster assets, one file per group. Each wraps one stage and reports on it."""
