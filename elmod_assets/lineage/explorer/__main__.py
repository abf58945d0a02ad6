"""Serves the explorer of $ELMOD_HOME: `python -m elmod_assets.lineage.explorer PORT`."""

import sys
from urllib.parse import urlsplit

import waitress

from elmod_assets.lineage.address import explorer_url
from elmod_assets.lineage.explorer.app import create_app
from elmod_assets.store.home import Home

home = Home.at()
app = create_app(home)
waitress.serve(app, host="127.0.0.1", port=int(sys.argv[1]), url_prefix=urlsplit(explorer_url(home)).path)
app.extensions["index"].close()
