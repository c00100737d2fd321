"""The certificate does not verify, or soon will not."""

import ssl
import time
from collections.abc import AsyncIterator

from mcpweir_core import egress
from mcpweir_core.durations import DAY
from mcpweir_core.findings.finding import Rule
from mcpweir_core.findings.severity import Severity
from mcpweir_scanners.live.check import Check, Problem
from mcpweir_scanners.live.server import HttpServer, NotCheckedError
from mcpweir_scanners.live.tls import shake_hands

_WARNING_SECONDS = 14 * DAY


async def _run(server: HttpServer) -> AsyncIterator[Problem]:
    if server.target.address.scheme != "https":
        return
    try:
        _, certificate = await shake_hands(
            server.target, egress.current().tls_for(server.target.address.host)
        )
    except ssl.SSLCertVerificationError as error:
        severity = Severity.LOW if server.is_loopback else Severity.HIGH
        yield Problem(
            severity, f"Its certificate does not verify: {error.verify_message.rstrip('.')}.", "invalid"
        )
        return
    except OSError:
        raise NotCheckedError("The TLS handshake failed.") from None
    start, end = (ssl.cert_time_to_seconds(certificate[key]) for key in ("notBefore", "notAfter"))
    # A certificate that is made to last for days is always close to its end.
    if end - time.time() < min(_WARNING_SECONDS, (end - start) / 6):
        yield Problem(Severity.LOW, f"Its certificate expires on {certificate['notAfter']}.", "expiry")


CHECK = Check(
    Rule(
        "tls-certificate",
        "The certificate is invalid or about to expire",
        "Renew it for this host name. "
        "To trust your own authority, set `network.ca_files` or `SSL_CERT_FILE`.",
    ),
    _run,
)
