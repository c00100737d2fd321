import contextlib

import pytest
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route

from mcpweir import current_caller, protect
from mcpweir.demo.browser import Browser
from tests.support.deployment import WIKI
from tests.support.servers import serving


async def whoami(_request):
    caller = current_caller()
    return JSONResponse({"id": caller.id, "kind": caller.kind, "name": caller.name, "groups": caller.groups})


class Protected(Browser):
    def ask(self, token, path="/mcp"):
        return self.get(path, headers={"Authorization": f"Bearer {token}"})

    def status(self, token):
        return self.ask(token).status_code


@pytest.fixture
def protected():
    """Starts a plain ASGI application behind the verifier, and gives a client for it."""
    with contextlib.ExitStack() as stack:

        def start(issuer, resource=WIKI, routes=(), **options):
            app = Starlette(routes=[Route("/mcp", whoami), *routes])
            port = stack.enter_context(serving(protect(app, issuer=issuer, resource=resource, **options)))
            client = Protected()
            client.base_url = f"http://127.0.0.1:{port}"
            return client

        yield start
