"""Owned handles, for one call: what it takes, what it changes, and what its caller sees of the result."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple
from urllib.parse import unquote

from sqlalchemy import Connection

from mcpweir_core.wire.messages import Json
from mcpweir_policies.decisions import Decision, Target
from mcpweir_policies.fields import leaves
from mcpweir_policies.shields import results, templates
from mcpweir_policies.shields.listing import UNREADABLE, Handle, Sieve, UnreadableError, handles_listed
from mcpweir_policies.shields.owners import CLAIMED, DOUBTFUL, OWNED, Owners, Stamp, TakenError
from mcpweir_policies.shields.section import HandleKind, HandlePart, Lists, Mints, Releases, Shield, Takes
from mcpweir_policies.shields.spellings import NOT_A_HANDLE, handle_of, handles_at, leaves_its_folder
from mcpweir_policies.uri_readings import readings as uri_readings

MAX_HANDLES = 10_000


class ShieldError(Exception):
    """Its reason is for the caller, and names no handle."""

    def __init__(self, shield: str, reason: str) -> None:
        super().__init__(reason)
        self.decision = Decision("deny", (shield,), reason)


class Pending(NamedTuple):
    """What a call that is under way will change. It is plain JSON, so that it can wait for a task."""

    mints: list[tuple[str, Json, list[str]]]  # the kind, where it stands, and the names that were chosen
    claims: list[Stamp]
    releases: list[tuple[str | None, list[Stamp]]]  # with the words that confirm each
    doubted: list[Stamp]  # those of the releases that were in no doubt before
    parents: dict[str, str]
    said: str


class HandleUse:
    def __init__(
        self, owners: Owners, target: Target, shields: Sequence[Shield], readings: Sequence[Json] = ()
    ) -> None:
        self._owners = owners
        self._target = target
        self._readings = readings
        self._parts = [each for each in shields if isinstance(each, HandlePart)]
        self.lists = [each for each in shields if isinstance(each, Lists)]
        self.takes = any(isinstance(each, Takes) for each in shields)
        self.changes_owners = any(isinstance(each, Mints | Releases) for each in shields)

    def taken(self, of: type[Takes] = Takes) -> Iterator[tuple[Takes, set[Handle]]]:
        for part in (each for each in self._parts if isinstance(each, of)):
            if part.uri and self._target.kind == "resources":
                yield part, {(part.label, each) for each in in_uri(part.uri, self._target.name)}
            else:
                yield part, {each for path in part.arguments or () for each in self._sent(part, path)}

    def check(self, connection: Connection) -> dict[Handle, Stamp]:
        """Another user's handle takes the same path as one that never was, and so gets the same answer."""
        wanted = {handle for _, found in self.taken() for handle in found}
        usable = self._owners.usable(connection, wanted)
        if missing := wanted - usable.keys():
            kind, _ = min(missing)
            raise ShieldError(kind, f"No such {kind} was found.")
        return usable

    def begin(self, connection: Connection) -> Pending:
        """In a transaction, just before the call is sent."""
        owners, mints = self._owners, [each for each in self._parts if isinstance(each, Mints)]
        owners.lock(connection)
        usable = self.check(connection)
        chosen = [self._sent(part, part.argument) if part.argument else set() for part in mints]
        wanted = set[Handle]().union(*chosen)
        for kind, name in wanted:
            _check_name(owners.kinds[kind], name)
        try:
            claims = owners.claim(connection, wanted)
        except TakenError as taken:
            reason = f"This name is not available for a new {taken.kind}. Choose another."
            raise ShieldError(taken.kind, reason) from None
        releases = [
            (getattr(part, "confirmed_by", None), [usable[each] for each in found])
            for part, found in self.taken(Releases)
        ]
        doubted = owners.mark(
            connection, [each for _, stamps in releases for each in stamps], OWNED, DOUBTFUL
        )
        places = [part.model_dump(include={"result", "text", "argument", "confirmed_by"}) for part in mints]
        return Pending(
            [
                (part.label, place, [name for _, name in names])
                for part, place, names in zip(mints, places, chosen, strict=True)
            ],
            claims,
            releases,
            doubted,
            owners.key_of_each_kind(usable),
            "\n".join(leaves(list(self._readings[:1]), with_keys=True)) if mints else "",
        )

    def settle(self, connection: Connection, pending: Pending, result: Json | None) -> ShieldError | None:
        """In a transaction. `result` is None if the call has failed. With an error, it must be withheld."""
        owners, problem = self._owners, None
        owners.lock(connection)
        if result and (result.get("isError") or result.get("resultType") in ("input_required", "task")):
            result = None
        for words, stamps in pending.releases:
            if result is not None and (words is None or results.says(result, words)):
                owners.release(connection, stamps, (OWNED, DOUBTFUL))
        # A retry fails just because the first deletion has happened, so it must not end an earlier doubt.
        owners.mark(connection, pending.doubted, DOUBTFUL, OWNED)
        try:
            minted = {
                (kind, handle)
                for kind, place, names in pending.mints
                if result is not None and kind in owners.kinds
                for handle in minted_in(kind, place, names, pending.said, result)
            }
            owners.mint(connection, minted, owners.key_of_each_kind(minted) | pending.parents)
        except TakenError as taken:
            problem = _withheld(taken.kind, f"it gives a {taken.kind} that cannot be made the caller's")
        except ShieldError as error:
            problem = error
        owners.release(connection, pending.claims, (CLAIMED,))
        return problem

    def screen(self, connection: Connection, result: Json) -> Json:
        try:
            visible = self._owners.usable(connection, handles_listed(self.lists, result))
            return Sieve(self.lists, visible.__contains__).result(result)
        except (UnreadableError, RecursionError):
            raise ShieldError(self.lists[0].label, UNREADABLE) from None

    def screen_error(self, error: Json) -> Json:
        """An error can quote what is stored."""
        message = str(error.get("message"))
        is_harmless = Sieve(self.lists, lambda _: False).is_harmless(message)
        return {"code": error.get("code"), "message": message if is_harmless else UNREADABLE}

    def _sent(self, part: HandlePart, path: str) -> set[Handle]:
        found = {text for each in self._readings for text in handles_at(each, path, is_broad=True)}
        if len(found) > MAX_HANDLES:
            raise ShieldError(part.label, f"The call exceeds the limit of {MAX_HANDLES} handles.")
        return {(part.label, text) for text in found}


def in_uri(template: str, uri: str) -> set[str]:
    """A URI that does not fit the template names nothing that anyone owns."""
    found = (templates.handles_in(template, each, to_the_end=True) for each in uri_readings(uri))
    return {handle_of(unquote(text)) for texts in found for text in texts or [NOT_A_HANDLE]}


def minted_in(kind: str, place: Json, chosen: list[str], said: str, result: Json) -> set[str]:
    """`place` has the keys of an entry of `minted_by`."""
    path, template, words = place.get("result"), place.get("text"), place.get("confirmed_by")
    if words and not results.says(result, words, said):
        return set()
    if not (path or template):
        return set(chosen)
    _check_size(kind, len(results.texts_of(result)), said)
    values = _values_at(result, path, said)
    if template is None:
        found = set(values)
    elif place.get("argument"):
        found = {each for text in values for each in templates.handles_in(template, text)}
    else:
        _check_size(kind, len(values), said)
        squeezed = templates.squeezed(said)
        found = {each for text in values for each in _only_reading(kind, template, text, said, squeezed)}
    return found & set(chosen) if place.get("argument") else found - {NOT_A_HANDLE}


def _check_name(kind: HandleKind, name: str) -> None:
    """Whoever owned `Q3` would be shown the line of `Q3 plan`."""
    lines = (template for part in kind.listed_by for template in part.lines or ())
    if name and (leaves_its_folder(name) or not all(templates.reads_back(each, name) for each in lines)):
        reason = f"This name could be mistaken for that of another {kind.id}. Choose a plainer one."
        raise ShieldError(kind.id, reason)


def _check_size(kind: str, texts: int, said: str) -> None:
    """Each text is looked for in all that the caller said."""
    if texts * len(said) > results.MAX_SEARCHED:
        raise _withheld(kind, "it has too many parts to be told from so large a call")


def _values_at(result: Json, path: str | None, said: str) -> list[Any]:
    if path is None:
        texts = results.texts_of(result)
        is_bare_handle = len(texts) == 1 and len(texts[0].split(maxsplit=1)) == 1
        return [text.lstrip() for text in texts if is_bare_handle or text.strip() not in said]
    if path == results.LINK:
        return results.links_of(result)
    # A further block may repeat an object that the caller sent.
    structured = list(handles_at(result.get("structuredContent"), path, is_broad=False))
    documents = results.documents_of(result, said)
    return structured or [text for each in documents for text in handles_at(each, path, is_broad=False)]


def _only_reading(kind: str, template: str, text: str, said: str, squeezed: str) -> list[str]:
    """A title such as "x with ID: 7" must not make its author the owner of 7."""
    possible = templates.handles_in(template, text)
    sure = [each for each in possible if not templates.may_be_echo(template, each, squeezed)]
    # The caller can make the true reading look like an echo, and then another would be left.
    is_clear = len(sure) == 1 and (
        len(possible) == 1
        or (sure[0] == possible[-1] and not re.search(rf"(?<!\w){re.escape(sure[0])}(?!\w)", said))
    )
    if (possible and not is_clear) or templates.has_too_many_readings(template, text):
        raise _withheld(kind, f"it is not clear which {kind} it gives")
    return [handle_of(each) for each in sure]


def _withheld(kind: str, why: str) -> ShieldError:
    return ShieldError(kind, f"The call has run, but its result was withheld, since {why}.")
