r"""Templates such as `Created * with ID: {}`, which say where in a text a handle stands.

A template fits the start of a text. `{}` is the handle, and `*` before it is any text. `\*` is a star.
"""

import re
from collections.abc import Iterator
from itertools import islice

HOLE = "{}"
_MAX_HANDLE_LENGTH = 2048

_MAX_READINGS = 100
_WORD = re.compile(r"[\w-](?:[\w+/.:@-]*[\w-])?=*")


def check_template(template: str) -> str:
    head, hole, tail = template.partition(HOLE)
    if not hole or HOLE in tail:
        raise ValueError('must hold {} once, where the handle stands, as in "Created note {}"')
    if len(_literals(tail)) > 1:
        raise ValueError("needs no * after {}, since any text may follow")
    if head and not _literals(head)[-1]:
        raise ValueError("needs some fixed text between * and {}")
    return template


def handles_in(template: str, text: str, *, to_the_end: bool = False) -> list[str]:
    """Each way to read it. With nothing after `{}`, the handle is one word, or else `to_the_end`."""
    head, _, tail = template.partition(HOLE)
    found, (tail,) = [], _literals(tail)
    for start in islice(_starts(_literals(head), text), _MAX_READINGS):
        rest = text[start : start + _MAX_HANDLE_LENGTH + len(tail)]
        if tail and to_the_end:
            found += _before_each(tail, text[start:])
        elif tail:
            found.append(rest[: max(rest.find(tail), 0)])
        elif to_the_end:
            found.append(text[start:])
        elif word := _WORD.match(rest):
            found.append(word[0])
    return list(dict.fromkeys(filter(None, found)))


def has_too_many_readings(template: str, text: str) -> bool:
    """Then `handles_in` gives only the first of them."""
    return any(islice(_starts(_literals(template.partition(HOLE)[0]), text), _MAX_READINGS, None))


def reads_back(template: str, handle: str) -> bool:
    """Whether a line that holds the handle would give all of it, and not a shorter one."""
    hole = HOLE + template.partition(HOLE)[2]
    (tail,) = _literals(hole.removeprefix(HOLE))
    return "\n" not in handle and handles_in(hole, handle + tail) == [handle]


def may_be_echo(template: str, handle: str, squeezed_words: str) -> bool:
    """Whether the caller's own words could have put the handle where the template looks."""
    *earlier, last = _literals(template.partition(HOLE)[0])
    return bool(earlier) and squeezed(last + handle) in squeezed_words


def _before_each(tail: str, path: str) -> list[str]:
    """For `{}.md`, the name in `a.md.old.md` may end at either. It ends with its segment at the latest."""
    first, segment = path.find(tail), path.partition("/")[0]
    later = islice(re.finditer(f"(?={re.escape(tail)})", segment), _MAX_READINGS)
    ends = (first, *(each.start() for each in later), segment.rfind(tail))
    return [path[:end] for end in ends if end > 0]


def squeezed(text: str) -> str:
    return "".join(text.casefold().split())


def _literals(part: str) -> list[str]:
    return [each.replace(r"\*", "*") for each in re.split(r"(?<!\\)\*", part)]


def _starts(literals: list[str], text: str) -> Iterator[int]:
    first, *rest = literals
    if not text.startswith(first):
        return
    at = len(first)
    if not rest:
        yield at
        return
    for literal in rest[:-1]:
        if (at := text.find(literal, at)) < 0:
            return
        at += len(literal)
    while (at := text.find(rest[-1], at)) >= 0:
        yield at + len(rest[-1])
        at += 1
