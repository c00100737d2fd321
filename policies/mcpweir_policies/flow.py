"""Data flow: what a caller has read, and where they may still send things."""

import contextlib
import itertools
import re
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from mcpweir_core.encoding import digest
from mcpweir_core.text import visible
from mcpweir_core.wire.messages import Json
from mcpweir_policies.decisions import Decision, Target
from mcpweir_policies.engine import Verdict
from mcpweir_policies.fields import found_at, leaves
from mcpweir_policies.functions.addresses import email_domain, links_in, url_host
from mcpweir_policies.patterns import fits
from mcpweir_policies.policy_file import Destination, Flow, Sensitive, Trusted, Untrusted

MAX_TRUSTED_VALUES = 2000
MAX_SENT_CHARACTERS = 128 * 1024
MAX_CALLED_TOOLS = 200
_MAX_VALUE_LENGTH = 2048
_RENEW_SECONDS = 60
_URL_MARK = re.compile(r"[/#?\\:]")
_LIST_OR_MAILBOX_MARK = re.compile(r"[@\s,;<>]")
_NOT_A_LETTER = re.compile(r"[\W_]+")


@dataclass
class FlowState:
    """One user's, across servers. Whatever overflows makes it stricter."""

    source: str = ""  # of the latest untrusted text
    tainted_until: float = 0
    trusted: dict[str, int] = field(default_factory=dict)  # digests with their ends, oldest first
    # Since the first untrusted read: the letters and digits of all arguments, and the tools called.
    sent: str = ""
    called: dict[str, bool] = field(default_factory=dict)  # whether each is pinned as read-only
    has_overflowed: bool = False

    def as_of(self, now: float) -> "FlowState":
        trusted = {value: end for value, end in self.trusted.items() if end > now}
        return replace(self if self.tainted_until > now else FlowState(), trusted=trusted)

    def narrow(self, flow: Flow, verdict: Verdict) -> Decision:
        decision = verdict.decision
        for entry in verdict.flow if self.source else ():
            finding = None
            if isinstance(entry, Destination):
                finding = next(self._unknown_destinations(flow, entry, verdict), None)
            elif isinstance(entry, Sensitive):
                finding = "that text may have asked for this call"
            if finding and isinstance(entry, Destination | Sensitive):
                reason = f"Untrusted text was read from {self.source}, and {finding}. {entry.reason or ''}"
                decision = decision.asking(entry.id, reason.strip(), entry.approvers)
        return decision

    def note_call(self, flow: Flow, target: Target, verdict: Verdict, now: float) -> None:
        """Before the call is forwarded, since an error or a progress message can carry text too."""
        if self.source and flow.trusted and not self.has_overflowed:
            sent = [target.name] if target.kind == "resources" else verdict.readings
            # Values first, so that one which is split over two arguments is found too.
            texts = list(dict.fromkeys(itertools.chain(leaves(sent), leaves(sent, with_keys=True))))
            is_short = sum(map(len, texts)) <= MAX_SENT_CHARACTERS
            if is_short and (text := _letters("".join(texts))) not in self.sent:
                self.sent += f" {text}"
            if target.kind == "tools":
                name = f"{target.server}/{target.name}"
                self.called[name] = target.hints.read_only and self.called.get(name, True)
            if not is_short or len(self.sent) > MAX_SENT_CHARACTERS or len(self.called) > MAX_CALLED_TOOLS:
                self.sent, self.called, self.has_overflowed = "", {}, True
        if any(isinstance(entry, Untrusted) for entry in verdict.flow):
            self.taint(flow, target, now)

    def taint(self, flow: Flow, target: Target, now: float) -> None:
        self.source = visible(f"{target.server}/{target.label}", 100)
        if self.tainted_until < now + flow.memory:  # with slack, so that most reads change nothing
            self.tainted_until = now + flow.memory + min(_RENEW_SECONDS, flow.memory / 100)

    def learn(self, flow: Flow, entry: Trusted, server: str, result: Any, now: float) -> None:
        if self.has_overflowed or self._may_have_written(flow, entry, server):
            return
        values = (
            str(value)
            for path in entry.fields
            for value in found_at(result, path, is_broad=False)
            if type(value) in (str, int)
        )
        for value in itertools.islice(values, MAX_TRUSTED_VALUES):
            is_known = self.trusted.pop(key := _digest(entry, value), None) is not None
            if is_known or (
                len(value) <= _MAX_VALUE_LENGTH and not (self.sent and _letters(value) in self.sent)
            ):
                self.trusted[key] = int(now + flow.memory)
        self.trusted = dict(list(self.trusted.items())[-MAX_TRUSTED_VALUES:])

    def _may_have_written(self, flow: Flow, entry: Trusted, server: str) -> bool:
        """A planted value can be spelled in any way, so after a possible write no new value counts."""
        readers = [pattern for each in flow.trusted for pattern in each.tools or ()]
        if entry.written_by is not None:
            return any(fits(each, name, is_broad=True) for name in self.called for each in entry.written_by)
        return any(
            name.startswith(f"{server}/") and not any(fits(each, name, is_broad=False) for each in readers)
            for name, is_read_only in self.called.items()
            if not is_read_only
        )

    def _unknown_destinations(self, flow: Flow, entry: Destination, verdict: Verdict) -> Iterator[str]:
        sources = [each for each in flow.trusted if each.kind == entry.kind]
        for path, value, is_link in (
            found for each in verdict.readings for found in _destinations(entry, each)
        ):
            is_trusted = any(_digest(source, value) in self.trusted for source in sources)
            if not (is_trusted or value in entry.allow or _is_listed(entry, value, is_link)):
                shown = "a value" if verdict.is_private else repr(visible(value, 100))
                yield f"{shown} in '{path}' is not allowlisted, nor from a trusted field"


def _destinations(entry: Destination, arguments: Json) -> Iterator[tuple[str, str, bool]]:
    for path in entry.arguments or ():
        for value in found_at(arguments, path, is_broad=True):
            yield from ((path, leaf, False) for leaf in leaves(value, with_keys=True) if leaf)
    for path in entry.links_in or ():
        text = "\n\n".join(leaves(list(found_at(arguments, path, is_broad=True)), with_keys=True))
        try:
            yield from ((path, link, True) for link in links_in(text))
        except ValueError:
            yield path, "text too long to check for links", False


def _is_listed(entry: Destination, value: str, is_link: bool) -> bool:
    """`a.example/@b.example` is both a URL and an email address, and the server decides which."""
    if "@" in value and not _URL_MARK.search(value):
        return _has_domain(email_domain, value, entry.allow_email_domains)
    return (is_link or not _LIST_OR_MAILBOX_MARK.search(value)) and _has_domain(
        url_host, value, entry.allow_hosts
    )


def _has_domain(read: Callable[[str], str], value: str, domains: list[str] | None) -> bool:
    with contextlib.suppress(ValueError):
        host = read(value) if domains else ""
        return any(
            host.endswith(domain[1:]) if domain.startswith("*") else host == domain
            for domain in map(str.lower, domains or ())
        )
    return False


def _letters(text: str) -> str:
    return _NOT_A_LETTER.sub("", unicodedata.normalize("NFKC", text).casefold())


def _digest(source: Trusted, value: str) -> str:
    """With its source, so that an entry which is changed or removed takes its values along."""
    described = (
        source.tools,
        source.fields,
        source.kind,
        source.written_by,
        source.when and source.when.source,
    )
    return digest(ascii((described, value)))[:32]
