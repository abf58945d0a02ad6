"""Opt-outs in robots.txt, from stored records. No site is ever asked for its file."""
