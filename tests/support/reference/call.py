"""One request as a tool or prompt sees it, with one way to ask the client for input in both eras."""

import json

import mcp_types as types
from mcp.shared.exceptions import MCPError
from mcp.shared.message import ServerMessageMetadata
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from .content import text

ROOTS = types.ListRootsRequest()
ANSWER_TYPES = {
    "elicitation": types.ElicitResult,
    "sampling": types.CreateMessageResult,
    "roots": types.ListRootsResult,
}


class ToolError(Exception):
    """Becomes a result with isError."""


class InputRequiredError(Exception):
    def __init__(self, requests, state):
        self.result = types.InputRequiredResult(input_requests=requests, request_state=state)


def form(message, **properties):
    required = [name for name, schema in properties.items() if "default" not in schema]
    schema = {"type": "object", "properties": properties, "required": required}
    return types.ElicitRequest(params=types.ElicitRequestFormParams(message=message, requested_schema=schema))


def sample(prompt):
    messages = [{"role": "user", "content": text(prompt)}]
    return types.CreateMessageRequest(params={"messages": messages, "maxTokens": 100})


def capability(request):
    return request.method.partition("/")[0]


def wire(model):
    return model.model_dump(mode="json", by_alias=True, exclude_none=True)


def fitting(requests, responses):
    """The responses that were asked for and are of the right kind, as JSON."""
    return {
        key: wire(response)
        for key, response in (responses or {}).items()
        if key in requests and isinstance(response, ANSWER_TYPES[capability(requests[key])])
    }


class Call:
    def __init__(self, ctx, params):
        self.ctx, self.params, self.state = ctx, params, ctx.lifespan_context
        self.modern = ctx.protocol_version in MODERN_PROTOCOL_VERSIONS
        self.capabilities = wire(ctx.session.client_capabilities or types.ClientCapabilities())
        self.answers = json.loads(params.request_state or "{}")

    def lacks(self, capabilities):
        """The error to raise. Only 2026-07-28 has a code for it."""
        message = f"The client must declare {json.dumps(capabilities)}"
        if not self.modern:
            return ToolError(message)
        data = {"requiredCapabilities": capabilities}
        return MCPError(types.MISSING_REQUIRED_CLIENT_CAPABILITY, message, data)

    def require(self, requests):
        if missing := {capability(request) for request in requests.values()} - self.capabilities.keys():
            raise self.lacks({name: {} for name in sorted(missing)})

    async def ask(self, *, with_state=False, **requests):
        """The client's answers, by key.

        In 2026-07-28 the caller runs again from its start on each retry, and earlier answers travel in
        requestState. `with_state` sends one, and insists on its return, even when there are none yet.
        """
        self.require(requests)
        if not self.modern:
            return {key: await self._ask_in_stream(request) for key, request in requests.items()}
        if self.params.request_state or not with_state:
            self.answers = fitting(requests, self.params.input_responses) | self.answers
        if unanswered := {key: request for key, request in requests.items() if key not in self.answers}:
            raise InputRequiredError(
                unanswered, json.dumps(self.answers) if with_state or self.answers else None
            )
        return {key: self.answers[key] for key in requests}

    async def _ask_in_stream(self, request):
        metadata = ServerMessageMetadata(related_request_id=self.ctx.request_id)
        answer_type = ANSWER_TYPES[capability(request)]
        return wire(await self.ctx.session.send_request(request, answer_type, metadata=metadata))
