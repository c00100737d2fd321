"""A TCP relay on loopback, which can act like a server that is frozen or down."""

import asyncio
import contextlib
import threading

from mcpweir.demo.processes import free_ports


class Relay:
    def __init__(self, target_port):
        (self.port,), self._target_port = free_ports(1), target_port
        self._loop = asyncio.new_event_loop()
        self._flowing = asyncio.Event()
        self._listener, self._links = None, set()

    def open(self):
        async def listen():
            self._flowing.set()
            self._listener = self._listener or await asyncio.start_server(self._link, "127.0.0.1", self.port)

        self._run(listen())

    def freeze(self):
        """Packets are still acknowledged, and connections accepted."""

        async def hold():
            self._flowing.clear()

        self._run(hold())

    def close(self):
        async def drop():
            if self._listener:
                self._listener.close()
            self._listener = None
            for link in self._links:
                link.cancel()
            await asyncio.gather(*self._links, return_exceptions=True)

        self._run(drop())

    def _run(self, work):
        asyncio.run_coroutine_threadsafe(work, self._loop).result()

    async def _link(self, near_reader, near_writer):
        self._links.add(asyncio.current_task())
        with contextlib.suppress(asyncio.CancelledError), contextlib.closing(near_writer):
            far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self._target_port)
            await asyncio.gather(self._copy(near_reader, far_writer), self._copy(far_reader, near_writer))

    async def _copy(self, reader, writer):
        with contextlib.suppress(OSError), contextlib.closing(writer):
            while data := await reader.read(65536):
                await self._flowing.wait()
                writer.write(data)


@contextlib.contextmanager
def relay_to(port):
    """It starts closed."""
    relay = Relay(port)
    thread = threading.Thread(target=relay._loop.run_forever, daemon=True)
    thread.start()
    try:
        yield relay
    finally:
        relay.close()
        relay._loop.call_soon_threadsafe(relay._loop.stop)
        thread.join()
        relay._loop.close()
