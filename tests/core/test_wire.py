import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcpweir_core import strict_json
from mcpweir_core.asgi import BodyTooLargeError
from mcpweir_core.wire import mirrored_headers, sse


def parse_events(chunks, limit=1000):
    parser = sse.Parser(limit)
    return [data for chunk in filter(None, chunks) for data in parser.feed(chunk) if data]


@given(newline=st.sampled_from([b"\n", b"\r\n", b"\r"]), cuts=st.lists(st.integers(0, 120), max_size=8))
def test_events_do_not_depend_on_line_ends_or_chunking(newline, cuts):
    text = '\ufeffdata: {"a":\ndata:"x\u2028y"}\n\n: hello\n'
    text += "event: other\ndata: no\n\nid: 1\nevent: message\ndata: 2\n\ndata: 3"
    stream, cuts = text.encode().replace(b"\n", newline), sorted(cuts)
    chunks = [stream[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]
    assert parse_events(chunks) == ['{"a":\n"x\u2028y"}'.encode(), b"2"]


def test_framing_round_trips():
    data = '{"a":\n"x\u2028y"}'.encode()
    assert parse_events([sse.frame(data)]) == [data]


@pytest.mark.parametrize("chunk", [b"x" * 100, b"data: xxxxxxxxxx\n" * 10])
def test_endless_event_is_refused(chunk):
    with pytest.raises(BodyTooLargeError):
        parse_events([chunk] * 20)


@given(st.text(st.characters(codec="utf-8")) | st.integers(-(2**53), 2**53) | st.booleans())
def test_mirrored_value_round_trips_as_a_safe_header(value):
    header = mirrored_headers.encode(value)
    assert header.isascii()
    assert header.isprintable()
    assert mirrored_headers.matches(header.encode(), value)
    assert not mirrored_headers.matches(header.encode() + b"1", value)


def test_depth_limit_is_64():
    assert strict_json.loads(b"[" * 64 + b"1" + b"]" * 64)
    with pytest.raises(ValueError, match="64 levels"):
        strict_json.loads(b"[" * 65 + b"]" * 65)
