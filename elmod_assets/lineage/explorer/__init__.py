"""The explorer: a read-only web page over a home."""
