"""Reads a JSON list of pages, and writes stock trafilatura's texts with their CPU seconds."""

import json
import sys
import time

import trafilatura

pages = json.load(sys.stdin)
started = time.process_time()
texts = [trafilatura.extract(page) or "" for page in pages]
json.dump([texts, time.process_time() - started], sys.stdout)
