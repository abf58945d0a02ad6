import sys

import waitress

from elmod_assets.lineage.explorer.app import create_app
from elmod_assets.store.home import Home

waitress.serve(create_app(Home.at()), host="127.0.0.1", port=int(sys.argv[1]))
