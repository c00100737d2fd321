"""The copies in which a result holds its data: structured, as JSON in text, as prose and as links."""

import contextlib
import json
import re
from collections.abc import Iterator
from typing import Any

from mcpweir_core.wire.messages import Json, member

MAX_SEARCHED = 10**9  # characters, to find where a result quotes its caller
LINK = "$link"  # as a path, the URIs of the resources that a result links to or embeds
BLOCK_LISTS = ("content", "contents", "messages")  # of a tool, a resource and a prompt

_JSON_START = re.compile(r"(?:^|: )[ \t]*(?=[\[{])", re.MULTILINE)


def blocks_of(result: Json) -> list[Json]:
    listed = [result[key] for key in BLOCK_LISTS if isinstance(result.get(key), list)]
    return [member(block) for blocks in listed for block in blocks]


def text_holder(block: Json) -> Json:
    """The object within a block that has its `text`, or its `uri`."""
    inner = member(block, "content") or block
    return member(inner, "resource") or inner


def texts_of(result: Json) -> list[str]:
    return [text for block in blocks_of(result) if isinstance(text := text_holder(block).get("text"), str)]


def links_of(result: Json) -> list[str]:
    return [uri for block in blocks_of(result) if isinstance(uri := text_holder(block).get("uri"), str)]


def wrapped_text(result: Json) -> str | None:
    """The official Python SDK gives a tool's text a second time, as `{"result": text}`."""
    structured = member(result, "structuredContent")
    text = structured.get("result")
    return text if len(structured) == 1 and isinstance(text, str) else None


def parsed(text: str) -> Any:
    """None unless the whole text is a JSON object or list."""
    with contextlib.suppress(ValueError, RecursionError):
        if text.lstrip()[:1] in ("{", "["):
            return json.loads(text)
    return None


def embedded(text: str) -> Any:
    """The JSON that follows some words, as in `Found 2 notes: [...]`. None if there is none."""
    with contextlib.suppress(ValueError, RecursionError):
        if start := _JSON_START.search(text):
            value, end = json.JSONDecoder().raw_decode(text, start.end())
            return value if not text[end:].strip("` \r\n") else None
    return None


def documents_of(result: Json, said: str = "") -> Iterator[Any]:
    """A block that only repeats what the caller `said` is not the server's word."""
    if result.get("structuredContent") is not None:
        yield result["structuredContent"]
    for text in texts_of(result) or filter(None, [wrapped_text(result)]):
        if text.strip() not in said and (document := parsed(text)) is not None:
            yield document


def says(result: Json, words: str, said: str = "") -> bool:
    """Not where it only quotes a line that the caller `said`."""
    texts = [*texts_of(result), json.dumps(result.get("structuredContent", ""), ensure_ascii=False)]
    lines = {line.strip() for line in said.split("\n") if words in line}
    if len(lines) * sum(map(len, texts)) > MAX_SEARCHED:
        return False
    quotes = lines | {json.dumps(line, ensure_ascii=each)[1:-1] for line in lines for each in (False, True)}
    for quote in sorted(quotes, key=len, reverse=True):
        texts = [text.replace(quote, "\0") for text in texts]
    return any(words in text for text in texts)


def refusal(text: str) -> Json:
    return {"content": [{"type": "text", "text": text}], "isError": True}
