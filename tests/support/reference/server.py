"""Which handler serves which method."""

import contextlib

import anyio
import mcp_types as types
from mcp.server.lowlevel import NotificationOptions, Server
from mcp.server.request_state import RequestStateBoundary, RequestStateSecurity

from . import input_tools, notifications, prompts, resources, tasks, tools
from .catalog import Catalog
from .state import State

CATALOG = Catalog(tools.TOOLS, input_tools.TOOLS, notifications.TOOLS, tasks.TOOLS)
APPS = {"io.modelcontextprotocol/ui": {}}


@contextlib.asynccontextmanager
async def lifespan(server):
    async with anyio.create_task_group() as background:
        yield State(background)
        background.cancel_scope.cancel()


class ReferenceServer(Server):
    def __init__(self):
        super().__init__(
            "reference",
            version="1.0.0",
            lifespan=lifespan,
            on_list_tools=CATALOG.list_tools,
            on_call_tool=CATALOG.call_tool,
            on_list_prompts=prompts.list_prompts,
            on_get_prompt=prompts.get_prompt,
            on_completion=prompts.complete,
            on_list_resources=resources.list_resources,
            on_list_resource_templates=resources.list_templates,
            on_read_resource=resources.read_resource,
            on_subscribe_resource=notifications.subscribe,
            on_unsubscribe_resource=notifications.unsubscribe,
            on_subscriptions_listen=notifications.listen,
        )
        # As a constructor argument, this handler raises a deprecation warning.
        self.add_request_handler("logging/setLevel", types.SetLevelRequestParams, notifications.set_level)
        self.add_notification_handler(
            "notifications/initialized", types.NotificationParams, notifications.join
        )
        for method in tasks.METHODS:
            self.add_method(method, tasks.serve)
        self.extensions = {**APPS, tasks.EXTENSION: {}}
        self.middleware.append(RequestStateBoundary(RequestStateSecurity.ephemeral(), default_audience=None))

    def create_initialization_options(self):
        """What 2025-11-25 is told. The SDK's HTTP transport offers no other way to declare listChanged."""
        return super().create_initialization_options(NotificationOptions(True, True, True), extensions=APPS)
