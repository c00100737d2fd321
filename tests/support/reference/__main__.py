import argparse

import anyio
import uvicorn

from .transports import ERAS, create_app, serve_stdio

parser = argparse.ArgumentParser(prog="python -m tests.support.reference")
transports = parser.add_subparsers(dest="transport", required=True)
http, stdio = transports.add_parser("http"), transports.add_parser("stdio")
http.add_argument("port", type=int)
for transport in (http, stdio):
    transport.add_argument("--era", choices=ERAS, default="both")
options = parser.parse_args()

if options.transport == "stdio":
    anyio.run(serve_stdio, options.era)
else:
    # Without the timeout, an open stream would hold up the exit.
    app = create_app(options.era)
    uvicorn.run(app, host="127.0.0.1", port=options.port, log_level="warning", timeout_graceful_shutdown=1)
