"""No page is known to crash the parser, so a process with this on its path gets one that does."""

import os
import signal
import sys


class Finder:
    """Swaps the parser just as `parsing` is about to import it."""

    def find_spec(self, name, *_):
        if name == "elmod_assets.crawl.page.parsing":
            from resiliparse.parse import html

            real = html.HTMLTree

            class CrashingTree:
                parse = real.parse

                def parse_from_bytes(page):
                    if b"Absturz" in page:
                        os.kill(os.getpid(), signal.SIGSEGV)
                    return real.parse_from_bytes(page)

            html.HTMLTree = CrashingTree


sys.meta_path.insert(0, Finder())
