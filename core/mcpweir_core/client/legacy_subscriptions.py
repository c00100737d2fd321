"""`subscriptions/listen` for a server that knows only `resources/subscribe` and announces all changes."""

import contextlib
from collections import Counter

from mcpweir_core.client.channel import Channel, Inbox
from mcpweir_core.client.connection import Reply, Route, ServerError
from mcpweir_core.wire import eras
from mcpweir_core.wire.messages import META_SUBSCRIPTION, Json, RpcRequest, member, notification


class LegacySubscriptions:
    def __init__(self, channel: Channel, capabilities: Json) -> None:
        self._channel = channel
        self._capabilities = capabilities
        self._subscribers: Counter[str] = Counter()

    async def listen(self, request: RpcRequest, route: Route) -> Reply:
        """Ends only by an error or by being cancelled."""
        wanted, tag = member(request.params, "notifications"), {META_SUBSCRIPTION: request.id}
        changes = {
            key: method
            for key, (kind, method) in eras.LIST_CHANGES.items()
            if wanted.get(key) is True and kind in self._capabilities
        }
        can_subscribe = "resources" in self._capabilities  # some deny the finer capabilities that they have
        uris = list(dict.fromkeys(wanted.get("resourceSubscriptions") or ())) if can_subscribe else []
        prefixes = tuple(uri.rstrip("/") + "/" for uri in uris)  # an update may name a part of the resource

        def wants(message: Json) -> bool:
            if message["method"] == eras.RESOURCE_UPDATED:
                return f"{member(message, 'params').get('uri')}/".startswith(prefixes)
            return message["method"] in changes.values()

        inbox = Inbox()
        self._channel.listeners[inbox] = wants
        self._subscribers.update(uris)
        try:
            accepted = [uri for uri in uris if await self._tell("resources/subscribe", uri, route)]
            honoured = dict.fromkeys(changes, True) | ({"resourceSubscriptions": accepted} if uris else {})
            await route.notify(notification(eras.ACKNOWLEDGED, notifications=honoured, _meta=tag))
            while True:
                message = await inbox.get(None)
                await route.notify(message | {"params": member(message, "params") | {"_meta": tag}})
        finally:
            del self._channel.listeners[inbox]
            self._subscribers -= Counter(uris)
            if uris and self._channel.is_open:
                self._channel.tasks.start(self._unsubscribe(uris))

    async def _unsubscribe(self, uris: list[str]) -> None:
        with contextlib.suppress(ServerError):
            for uri in uris:
                if uri not in self._subscribers:
                    await self._tell("resources/unsubscribe", uri)
                    if uri in self._subscribers:  # a new subscription may have been overtaken
                        await self._tell("resources/subscribe", uri)

    async def _tell(self, method: str, uri: str, route: Route | None = None) -> bool:
        quiet = Route(credential=route.credential) if route else Route()
        reply = await self._channel.request(RpcRequest(0, method, {"uri": uri}), quiet)
        return "result" in reply.message
