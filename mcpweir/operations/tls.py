"""Serve TLS from a certificate's files, and take up a renewed one without a restart."""

import logging
import ssl

from mcpweir_core.egress import EgressError, KeyPair, versions

log = logging.getLogger(__name__)


def server_context(files: KeyPair, *_uvicorns_defaults: object) -> ssl.SSLContext:
    """Raises EgressError."""
    seen = versions(*files)
    first = newest = _loaded(files)

    def use_newest(connection: ssl.SSLSocket | ssl.SSLObject, _name: str | None, _context: object) -> None:
        nonlocal seen, newest
        if (found := versions(*files)) != seen:
            seen = found
            try:
                newest = _loaded(files)
                log.info("Serving the new certificate in %s", files.certificate)
            except EgressError as error:  # a renewal may have written only one of the two so far
                log.warning("Still serving the previous certificate, since %s", error)
        connection.context = newest

    first.sni_callback = use_newest  # called for every handshake, with or without a name
    return first


def _loaded(files: KeyPair) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    files.load_into(context)
    return context
