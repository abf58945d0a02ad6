"""No page is known to crash the parser, so a process with this on its path gets one that does."""

import os
import signal
import sys


def crash(tree):
    if tree.body and "Absturz" in tree.body.text:
        os.kill(os.getpid(), signal.SIGSEGV)


class Finder:
    def find_spec(self, name, *_):
        if name == "elmod_assets.crawl.page.blocks":
            from elmod_assets.crawl import optout

            look = optout.in_markup
            optout.in_markup = lambda tree: crash(tree) or look(tree)


sys.meta_path.insert(0, Finder())
