"""Assembles the server, and gives a test its controls."""

from mcp.server.auth.settings import AuthSettings
from mcp.server.caching import CacheHint
from mcp.server.mcpserver import MCPServer
from mcp.server.request_state import RequestStateBoundary
from mcp_types import Resource
from starlette.responses import JSONResponse, Response

from . import consignments, documents, meter, parcels
from .faults import FAULTS
from .identity import AUDIENCE, Issuer
from .tally import Tally
from .warehouse import Warehouse


class DepotServer(MCPServer):
    def __init__(self, warehouse, issuer, faults):
        scope = "public" if "cache-scope-leak" in faults else "private"
        super().__init__(
            "depot",
            version="3.2.0",
            instructions="Ships parcels in consignments, paid for from your franking meter.",
            log_level=None,
            token_verifier=issuer,
            auth=AuthSettings(issuer_url="https://login.depot.example", resource_server_url=None),
            cache_hints={"resources/list": CacheHint(ttl_ms=30_000, scope=scope)},
        )
        self.warehouse = warehouse
        # The meter signs its own state.
        self.middleware[:] = [m for m in self.middleware if not isinstance(m, RequestStateBoundary)]
        consignments.add_overviews(self, warehouse, faults)
        consignments.add_stages(self, warehouse, faults)
        parcels.add_parcels(self, warehouse, faults)
        documents.add_documents(self, warehouse, faults)
        meter.add_meter(self, warehouse.meters, faults)

    async def list_resources(self):
        labels = [Resource(**documents.label(c.waybill)) for c in self.warehouse.newest_first()[:10]]
        return await super().list_resources() + labels


class Depot:
    """`app` serves MCP at /mcp. It needs the lifespan protocol, and can be started once."""

    def __init__(self, *faults):
        if unknown := set(faults) - set(FAULTS):
            raise ValueError(f"unknown faults: {sorted(unknown)}")
        warehouse, self._issuer = Warehouse(faults), Issuer(faults)
        self.issue = self._issuer.issue
        self.tokens = {name: self.issue(name) for name in ("alice", "bob")}
        self.foreign_token = self._issuer.issue("alice", f"{AUDIENCE}-staging")
        self._tally = Tally(warehouse, None)
        server = DepotServer(warehouse, self._issuer, faults)
        server.middleware.insert(0, self._tally)
        server.custom_route("/admin/revoke/{name}", ["POST"])(self._serve_revoke)
        server.custom_route("/admin/counts", ["GET"])(self._serve_counts)
        limit = (64 if "state-unbounded" in faults else 4) * 2**20
        self.app = server.streamable_http_app(json_response=True, max_request_body_size=limit)

    async def _serve_revoke(self, request):
        if (name := request.path_params["name"]) not in self.tokens:
            return Response(status_code=404)
        self._issuer.revoke(self.tokens[name])
        return Response(status_code=204)

    async def _serve_counts(self, request):
        live, dead = self._tally.verdicts["live"], self._tally.verdicts["dead"]
        calls = len(self._tally.calls)
        return JSONResponse({"calls": calls, "handle_calls": live + dead, "live_handle_calls": live})
