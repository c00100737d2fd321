"""Which operations show other callers' objects, and how their entries can be told apart."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from mcpweir_core.wire.messages import Json
from mcpweir_core.word_sets import word_set
from mcpweir_fuzz import words
from mcpweir_fuzz.model import Profile
from mcpweir_fuzz.results.record import Record
from mcpweir_fuzz.shielding import places
from mcpweir_fuzz.shielding.journal import Sample
from mcpweir_fuzz.shielding.kinds import Kind
from mcpweir_fuzz.shielding.other_lines import other_lines
from mcpweir_fuzz.shielding.places import Leaf, canaries_in
from mcpweir_policies.fields import leaves
from mcpweir_policies.shields import results
from mcpweir_policies.shields.listing import Handle, Sieve, UnreadableError
from mcpweir_policies.shields.section import HandleKind, Lists
from mcpweir_policies.shields.templates import HOLE

_COUNTING = word_set("total count found match result")
_OF_PAGES = words.PAGING | word_set("page offset limit skip")
_LONG_HANDLE = 12
_MAX_SAMPLES = 60
_MAX_FIXED_VALUES = 4
_TOLERATED = 0.1  # a lost write or a reused handle can mix two objects up

Parts = dict[Kind, Json]
Known = list[tuple[Kind, Record, str]]


def shows_others(profile: Profile, samples: Sequence[Sample], kinds: Sequence[Kind]) -> bool:
    """Whether its results hold objects beyond those whose handles it was given."""
    plain = [
        each
        for each in samples
        if each.record.worked
        and not (each.scene.has_race or any(ref.change == "unknown" for ref in each.record.step.refs))
    ]
    is_anchored = any(
        slot.name in profile.needed
        for kind in kinds
        for each, slot in kind.slots
        if each is profile.operation
    )
    if profile.is_read and not is_anchored:
        return any(each.record.shown or _has_long_handle(each, kinds) for each in plain)
    # With one other object, it may just be that a handle was reused.
    beyond = sum(len(_other_families(each)) > 1 for each in plain)
    return beyond > max(len(plain) * _TOLERATED, 1)


def filter_for(samples: Sequence[Sample], kinds: Sequence[Kind]) -> Parts | None:
    """The keys of `listed_by` for each kind. None if no filter passes the test on these samples."""
    showing = [each for each in samples if each.record.worked and not each.scene.has_race]
    showing = sorted(showing, key=lambda each: bool(each.record.step.odd))
    known = [(each, found) for each in showing if (found := _known(each, kinds))][:_MAX_SAMPLES]
    for parts in (_by_paths(known, samples), *_by_lines(known)):
        if first := next(iter(parts.values()), None):
            first |= other_lines(first, [each.record for each, _ in known], (each.record for each in samples))
        if parts and _is_sound(parts, known):
            return parts
    return None


def _known(sample: Sample, kinds: Sequence[Kind]) -> Known:
    """The objects of its sequence that the result names."""
    record = sample.record
    return [
        (kind, maker, value)
        for kind in kinds
        for maker, value in kind.made_in(sample.scene.run)
        if maker.started <= record.started and value in record.outcome.text and not maker.step.odd
    ]


def _other_families(sample: Sample) -> set[frozenset[str]]:
    """Each that it shows, unless all are its own. What is from earlier sequences counts as one."""
    shown, families = sample.record.shown, sample.scene.families
    if not shown - families[sample.record.step.id]:
        return set()
    earlier = shown.difference(*families.values())
    return {each for each in families.values() if each & shown} | ({earlier} if earlier else set())


def _has_long_handle(sample: Sample, kinds: Sequence[Kind]) -> bool:
    return any(len(value) >= _LONG_HANDLE or not value.isdigit() for _, _, value in _known(sample, kinds))


def _leaves(sample: Sample) -> list[Leaf]:
    result = sample.record.outcome.result
    found = [leaf for document in places.shown_documents(result) for leaf in places.leaves_of(document)]
    return found or [Leaf(results.LINK, uri, None) for uri in results.links_of(result) if "content" in result]


def _by_paths(known: Sequence[tuple[Sample, Known]], samples: Sequence[Sample]) -> Parts:
    """The outermost entries, each by the kind that most often stands in it."""
    votes: Counter[tuple[Kind, str]] = Counter()
    entries: dict[str, str] = {}  # by the path of their handle
    for sample, objects in known:
        for leaf in _leaves(sample):
            for kind, maker, value in objects:
                if value == str(leaf.value) and not _is_echo(sample.record, leaf):
                    votes[kind, leaf.path] += _weight(leaf, maker)
                    is_bare = leaf.holder == leaf.value  # an item of a list of handles
                    entries[leaf.path] = leaf.path if is_bare else leaf.path.rpartition(".")[0]
    parts: Parts = {}
    leading: dict[str, tuple[Kind, int]] = {}
    for (kind, path), count in sorted((+votes).items(), key=lambda each: (each[0][1].count("."), -each[1])):
        entry = entries[path]
        first, most = leading.setdefault(entry, (kind, count))
        is_nested = any(each != entry and _is_below(entry, each) for each in leading)
        if first is kind and count >= most * (1 - 2 * _TOLERATED) and not is_nested:
            parts.setdefault(kind, {"at": []})["at"].append(path)
    if paths := [path for each in parts.values() for path in each["at"]]:
        next(iter(parts.values())).update(_beside_entries(samples, paths, [entries[each] for each in paths]))
    return parts


def _weight(leaf: Leaf, maker: Record) -> int:
    """A small number can equal a handle by chance, so it counts only beside its object's text."""
    if not canaries_in(leaf.holder).isdisjoint(maker.canaries):
        return 2
    is_named = not words.IDENTIFYING.isdisjoint(words.words_of(leaf.path.rpartition(".")[2]))
    return not str(leaf.value).isdigit() or (is_named and not maker.canaries)


def _is_echo(record: Record, leaf: Leaf) -> bool:
    """As of a query, beside the list of its matches."""
    is_beside_list = isinstance(leaf.holder, dict) and list in map(type, leaf.holder.values())
    return is_beside_list and leaf.path in record.sent and record.sent[leaf.path] == leaf.value


def _is_below(path: str, entry: str) -> bool:
    return not entry or path.startswith(f"{entry}.")


def _beside_entries(samples: Sequence[Sample], paths: Sequence[str], entries: Sequence[str]) -> Json:
    """Fixed values and paging pass. Anything else, such as a sum, might be about other callers' entries."""
    in_entries: set[Any] = set()
    seen: dict[str, list[tuple[Any, int, bool]]] = defaultdict(list)
    for sample in (each for each in samples if not each.record.outcome.is_marked_failed):
        found, sent = _leaves(sample), set(leaves(sample.record.sent))
        count = sum(leaf.path == paths[0] for leaf in found)
        for leaf in found:
            if leaf.path not in paths and not any(_is_below(leaf.path, each) for each in entries):
                seen[leaf.path].append((leaf.value, count, str(leaf.value) in sent))
            else:
                in_entries.add(leaf.value)
    keep, counts = [], []
    for path, values in seen.items():
        said = set(words.words_of(path.rpartition(".")[2]))
        texts = {value for value, _, is_echo in values if isinstance(value, str) and not is_echo}
        figures = [(value, count) for value, count, _ in values if type(value) is int and count]
        follows = sum(value >= count if said & _COUNTING else value == count for value, count in figures)
        is_fixed = _is_fixed(values, in_entries)
        if follows > len(figures) * (1 - _TOLERATED) and (said & _COUNTING or len(set(figures)) > 2):
            counts.append(path)
        elif (
            "*" not in path and "$" not in path and not canaries_in(texts) and (is_fixed or said & _OF_PAGES)
        ):
            keep.append(path)
    return {key: each for key, each in (("counts", counts), ("keep", keep)) if each}


def _is_fixed(values: Sequence[tuple[Any, int, bool]], in_entries: set[Any]) -> bool:
    """A figure that was always 0, or a value of an entry, may only seem so."""
    own = [value for value, _, is_echo in values if not is_echo and type(value) is not bool]
    texts = {each for each in own if isinstance(each, str)}
    figures = {each for each in own if isinstance(each, int | float)}
    is_steady = len(texts) <= _MAX_FIXED_VALUES and len(figures) <= 1 and 0 not in figures
    is_set = any(value is not None for value, _, _ in values)
    return is_steady and is_set and in_entries.isdisjoint((texts - {""}) | (figures - {1}))


def _by_lines(known: Sequence[tuple[Sample, Known]]) -> Iterator[Parts]:
    votes: Counter[tuple[Kind, str]] = Counter()
    forms = ["line", "indented", "paragraph"]
    for sample, objects in known:
        lines = [
            line for text in places.shown_texts(sample.record.outcome.result) for line in text.split("\n")
        ]
        if any(line.strip() and line[0] in " \t" for line in lines):  # or owners would lose those lines
            forms = ["indented", "line", "paragraph"]
        for kind, _, value in objects[:5]:
            found = (each for line in lines if value in line for each in places.templates_for(line, value))
            votes.update(dict.fromkeys(((kind, each) for each in found), 1))
    # A chosen name can be several words, so its template should say where it ends.
    ranked = sorted(votes, key=lambda each: (-votes[each], each[0].is_chosen and each[1].endswith(HOLE)))
    for kind, template in ranked[:4]:
        for form in forms:
            yield {kind: {"lines": [template]} | ({} if form == "line" else {"entry": form})}


def _is_sound(parts: Parts, known: Sequence[tuple[Sample, Known]]) -> bool:
    """Those who own nothing see nothing, and the owner of one object sees it and no other."""
    lists = [
        HandleKind(id=kind.name, listed_by=[Lists(tools=["*/*"], **part)]).listed_by[0]
        for kind, part in parts.items()
    ]
    wrong = tests = 0
    for sample, objects in known:
        record, families = sample.record, sample.scene.families
        try:
            if _seen(lists, record, set()):
                return False
            for maker in {each for kind, each, _ in objects[:4] if kind in parts}:
                family = families[maker.step.id]
                own = {
                    (kind.name, value) for kind, each, value in objects if families[each.step.id] == family
                }
                seen, tests = _seen(lists, record, own), tests + 1
                wrong += bool(seen - family or record.shown.intersection(maker.canaries) - seen)
        except UnreadableError:
            wrong, tests = wrong + 1, tests + 1
    return tests > 0 and wrong <= tests * _TOLERATED


def _seen(lists: Sequence[Lists], record: Record, own: set[Handle]) -> set[str]:
    return canaries_in(Sieve(lists, own.__contains__).result(record.outcome.result)) & record.shown
