"""Query strings and form bodies, read strictly (OAuth 2.1 section 3.1)."""

from collections.abc import Mapping

from authlib.oauth2.rfc6749.errors import InvalidRequestError
from authlib.oauth2.rfc6749.requests import OAuth2Payload
from yarl import query_to_pairs

from mcpweir_core import asgi

MAX_REQUEST_BYTES = 64 * 1024
_MAX_FIELDS = 100


def too_large() -> InvalidRequestError:
    return InvalidRequestError("The request exceeds the limit of 64 KiB.", status_code=413)


class Form(OAuth2Payload):
    """An empty parameter counts as absent. Only `resource` may repeat, for RFC 8707 to refuse."""

    def __init__(self, encoded: bytes) -> None:
        if len(encoded) > MAX_REQUEST_BYTES:
            raise too_large()
        try:
            pairs = query_to_pairs(encoded.decode(), max_fields=_MAX_FIELDS)
        except ValueError:
            raise InvalidRequestError(f"Send at most {_MAX_FIELDS} parameters, in UTF-8.") from None
        self.pairs = [pair for pair in pairs if pair[1]]
        values = "".join([value for _, value in pairs])
        if "\0" in values or "\ufffd" in values:  # the second stands for bytes that were not UTF-8
            raise InvalidRequestError("A parameter holds a NUL character, or is not UTF-8.")
        self._data = dict(self.pairs)
        self.resources = [value for name, value in self.pairs if name == "resource"]
        if len(self.pairs) - len(self._data) > max(len(self.resources) - 1, 0):
            raise InvalidRequestError("A parameter is repeated.")

    @property
    def data(self) -> Mapping[str, str]:
        return self._data

    @property
    def datalist(self) -> Mapping[str, list[str]]:
        return {name: [value] for name, value in self._data.items()}


async def read_typed_body(headers: asgi.Headers, receive: asgi.Receive, media_type: bytes) -> bytes:
    try:
        body = await asgi.read_body(headers, receive, MAX_REQUEST_BYTES)
    except asgi.BodyTooLargeError:
        raise too_large() from None
    if not asgi.has_media_type(headers, media_type):
        raise InvalidRequestError(f"Send the body as {media_type.decode()}, in UTF-8.")
    return body


async def read_form(headers: asgi.Headers, receive: asgi.Receive) -> Form:
    return Form(await read_typed_body(headers, receive, b"application/x-www-form-urlencoded"))
