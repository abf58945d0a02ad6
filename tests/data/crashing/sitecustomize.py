"""No page is known to crash the parser, so a process with this on its path gets one that does."""

import os
import signal
import sys


def crash(tree):
    if tree.body and "Absturz" in tree.body.text:
        os.kill(os.getpid(), signal.SIGSEGV)


class Finder:
    def find_spec(self, name, *_):
        if name == "elmod_assets.crawl.html":
            from elmod_assets.crawl.page import layout

            read = layout.read_layout
            layout.read_layout = lambda tree, *more: crash(tree) or read(tree, *more)


sys.meta_path.insert(0, Finder())
