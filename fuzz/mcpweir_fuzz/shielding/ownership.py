"""The entry of `shields.handles` for one kind: what mints it, what takes it and what releases it."""

import contextlib
import re
from collections import Counter
from collections.abc import Iterator, Sequence

from mcpweir_core.wire.messages import Json
from mcpweir_core.word_sets import word_set
from mcpweir_fuzz import words
from mcpweir_fuzz.deleting import is_deleter
from mcpweir_fuzz.model import Model, Profile, Source
from mcpweir_fuzz.operations import VARIABLE, Operation
from mcpweir_fuzz.shielding import places
from mcpweir_fuzz.shielding.journal import Journal, Sample
from mcpweir_fuzz.shielding.kinds import Kind
from mcpweir_fuzz.shielding.naming import Names, is_any_key, path_of
from mcpweir_fuzz.slots import Slot, path_named
from mcpweir_fuzz.steps import SENT
from mcpweir_policies.fields import leaves
from mcpweir_policies.shields import results
from mcpweir_policies.shields.handles import ShieldError, minted_in

_RESTORING = word_set("restore undelete recover unarchive reopen undo untrash")
_STUDIED = 4
_RELIABLE = 0.9

Made = list[tuple[Sample, str]]


class UnownableError(Exception):
    """Says why the gateway could not know who owns such a handle."""


class Ownership:
    def __init__(self, model: Model, journal: Journal, names: Names) -> None:
        self._model = model
        self._journal = journal
        self._names = names
        self.unguardable: list[Operation] = []  # they take a handle where no path can point

    def entry(self, kind: Kind) -> Json:
        makers = {(each.maker, each.place if kind.is_chosen else ""): each for each in kind.sources}
        mints = [self._mint(kind, source) for source in makers.values()]
        taking: dict[str, Json] = {}
        releasing: list[Json] = []
        for operation, slot in kind.slots:
            if (part := self._part(kind, operation, slot)) is None:
                continue
            profile = self._model.profiles.get(operation.name)
            if profile and profile.ends is slot and self._is_final(kind, profile):
                releasing.append(part | self._confirmation(operation.name))
            elif "arguments" in part and operation.name in taking:
                taking[operation.name]["arguments"] += part["arguments"]
            else:
                taking[operation.name if "arguments" in part else f"{operation.name} {slot.name}"] = part
        parts = {
            "minted_by": [*mints, *self._other_mints(kind, mints)],
            "taken_by": _joined(list(taking.values())),
            "released_by": releasing,
        }
        return {"id": kind.name} | {key: each for key, each in parts.items() if each}

    def _mint(self, kind: Kind, source: Source) -> Json:
        operation = self._model.profiles[source.maker].operation
        selector, made = self._names.selector(operation), self._made(kind, source.maker)
        if selector and source.place.startswith(SENT):
            if argument := path_of(path_named(source.place.removeprefix(SENT))):
                # A result that lists what was created tells a new name from one that was there.
                paths = (each for each in _candidates(made) if "text" not in each)
                confirmation = _best(kind, paths, made) or self._confirmation(source.maker)
                return selector | {"argument": argument} | confirmation
        elif selector and not source.via and (place := _best(kind, _candidates(made), made)):
            return selector | place
        raise UnownableError(
            f"the result of {operation.tool} does not say reliably which {kind.name} it made"
        )

    def _other_mints(self, kind: Kind, mints: Sequence[Json]) -> Iterator[Json]:
        """A tool that copies or imports makes them too, though the campaign never used what it made."""
        prefixes = {re.split(r"(?<=[_-])", str(each.sample))[0] for each in kind.sources}
        prefixes = {each for each in prefixes if re.fullmatch(r"[A-Za-z]+[_-]", each)}
        for profile in self._model.writers if not kind.is_chosen else ():
            selector = self._names.selector(profile.operation)
            if not selector or any(each.maker == profile.name for each in kind.sources):
                continue
            made = [
                (sample, str(leaf.value))
                for sample in self._journal.samples(profile.name)
                if sample.record.worked and not any(ref.change for ref in sample.record.step.refs)
                for document in results.documents_of(sample.record.outcome.result)
                for leaf in places.leaves_of(document)
                if str(leaf.value).startswith(tuple(prefixes)) and _is_new(sample, str(leaf.value))
            ]
            worked = sum(each.record.worked for each in self._journal.samples(profile.name))
            is_usual = len(made) >= max(worked * _RELIABLE, 2) and profile.operation.verb != "change"
            if is_usual and (place := _best(kind, _candidates(made), made)):
                yield selector | place

    def _made(self, kind: Kind, maker: str) -> Made:
        """Without odd calls and races, in which the campaign may itself have misread the result."""
        return [
            (sample, value)
            for sample in self._journal.samples(maker)
            if not (sample.record.step.odd or sample.scene.has_race)
            for record, value in kind.made_in(sample.scene.run)
            if record is sample.record
        ]

    def _part(self, kind: Kind, operation: Operation, slot: Slot) -> Json | None:
        selector = self._names.selector(operation)
        if operation.name == "resources/read":  # any URI, such as that of a link
            scheme = str(kind.sources[0].sample).partition("://")[0]
            is_covered = any(each.startswith(f"{scheme}://") for each in self._model.profiles)
            is_plain = re.fullmatch(r"[\w+.-]+", scheme) and not is_covered
            return {"resources": [f"{self._names.server}/{scheme}://*"], "uri": "{}"} if is_plain else None
        if selector and "resources" in selector:
            if uri := _uri_template(operation.listed["uriTemplate"], slot.key):
                return selector | {"uri": uri}
        elif selector and (path := path_of((*slot.path[:-1], "*") if is_any_key(slot) else slot.path)):
            return selector | {"arguments": [path]}
        self.unguardable.append(operation)
        return None

    def _is_final(self, kind: Kind, deleter: Profile) -> bool:
        """What can be restored, or read as history, still needs its owner."""
        if any(_RESTORING.intersection(words.words_of(each.name)) for each, _ in kind.slots):
            return False
        operation = deleter.operation
        is_by_its_effect = operation.verb == "unknown" and is_deleter(self._model, deleter)
        return operation.is_tool and (operation.says_it_destroys or is_by_its_effect or kind.may_come_again)

    def _confirmation(self, operation: str) -> Json:
        """Needed only where the server fails without `isError`."""
        every = (each for scene in self._journal.scenes for each in scene.records)
        if not any(each.failed and not each.outcome.is_marked_failed for each in every):
            return {}
        records = [each.record for each in self._journal.samples(operation)]
        found = places.words_of_success(
            [each.outcome.result for each in records if each.worked and not each.step.odd],
            [each.outcome.result for each in records if each.failed],
        )
        return {"confirmed_by": found} if found else {}


def _candidates(made: Made) -> Iterator[Json]:
    """Fields before prose, since no caller's words can end up in them."""
    in_prose: list[Json] = []
    for (record, _), value in made[:_STUDIED]:
        result = record.outcome.result
        found = [leaf for document in results.documents_of(result) for leaf in places.leaves_of(document)]
        found += [places.Leaf(results.LINK, uri, None) for uri in results.links_of(result)]
        yield from ({"result": leaf.path} for leaf in found if str(leaf.value) == value)
        texts: list[tuple[Json, str]] = [({}, text.lstrip()) for text in results.texts_of(result)]
        texts += [({"result": leaf.path}, leaf.value) for leaf in found if isinstance(leaf.value, str)]
        in_prose += [at | {"text": each} for at, text in texts for each in places.templates_for(text, value)]
    yield from in_prose


def _best(kind: Kind, candidates: Iterator[Json], made: Made) -> Json | None:
    """The first of those that most often give the new handle, and nothing that was there before."""
    distinct = {str(each): each for each in candidates}
    scores: Counter[str] = Counter()
    for key, place in distinct.items():
        for sample, value in made:
            said = "\n".join(leaves(sample.record.sent, with_keys=True))
            with contextlib.suppress(ShieldError):
                found = minted_in(kind.name, place, [], said, sample.record.outcome.result)
                others = found - {value}
                scores[key] += value in found and all(_is_new(sample, each) for each in others)
    best, score = next(iter(scores.most_common(1)), ("", 0))
    return distinct[best] if score and score >= len(made) * _RELIABLE else None


def _is_new(sample: Sample, value: str) -> bool:
    earlier = (each for each in sample.scene.records if each.started < sample.record.started)
    word = re.compile(rf"(?<![\w-]){re.escape(value)}(?![\w-])")
    return not any(word.search(each.outcome.text) for each in earlier)


def _uri_template(template: str, name: str) -> str | None:
    for variable in VARIABLE.finditer(template):
        if variable[2].rstrip("*") == name and variable[1] in ("", "+"):
            head, tail = VARIABLE.sub("*", template[: variable.start()]), template[variable.end() :]
            return None if head.endswith("*") else f"{head}{{}}{VARIABLE.split(tail)[0]}"
    return None


def _joined(parts: list[Json]) -> list[Json]:
    """Tools that take it in the same arguments share an entry."""
    joined: dict[str, Json] = {}
    for part in parts:
        if "tools" in part and (key := str({**part, "tools": None})) in joined:
            joined[key]["tools"] += part["tools"]
        else:
            joined[str({**part, "tools": None}) if "tools" in part else str(part)] = part
    return list(joined.values())
