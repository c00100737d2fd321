"""What we keep of a client's metadata (RFC 7591), whether it was registered or fetched."""

from collections.abc import Collection
from typing import Any, Literal, Self
from urllib.parse import unquote

from pydantic import BaseModel, ConfigDict, ValidationError

from mcpweir_authz.clients import redirect_uris
from mcpweir_core.text import visible
from mcpweir_core.tokens.public_keys import parse_jwks
from mcpweir_core.urls import HttpUrl, parse_http_url

MAX_METADATA_BYTES = 16 * 1024
SECRET_METHODS = ("client_secret_basic", "client_secret_post")
PUBLIC_KEY_METHODS = ("none", "private_key_jwt")
AUTH_METHODS = (*SECRET_METHODS, *PUBLIC_KEY_METHODS)
INTERACTIVE_GRANTS = ("authorization_code", "refresh_token")
DEVICE_GRANT = "urn:ietf:params:oauth:grant-type:device_code"
ASSERTION_GRANT = "urn:ietf:params:oauth:grant-type:jwt-bearer"
EXCHANGE_GRANT = "urn:ietf:params:oauth:grant-type:token-exchange"
# What a client that describes itself can have. Any client may exchange its own token.
_OPEN_GRANTS = (*INTERACTIVE_GRANTS, DEVICE_GRANT, ASSERTION_GRANT, EXCHANGE_GRANT)
_MAX_NAME_LENGTH = 60


class NoRedirectUriError(ValueError):
    pass


class Profile(BaseModel):
    """Stored as JSON, so a new field needs a default."""

    model_config = ConfigDict(frozen=True)

    name: str
    grant_types: tuple[str, ...]
    auth_methods: tuple[str, ...]
    redirect_uris: tuple[str, ...] = ()
    jwks: dict[str, Any] | None = None
    jwks_uri: str | None = None
    id_token_algorithm: str = "RS256"
    requires_dpop: bool = False
    # Only the operator sets these. None means no limit beyond the server's own.
    servers: tuple[str, ...] | None = None
    scopes: tuple[str, ...] | None = None
    default_scopes: tuple[str, ...] = ()  # if empty, the server's
    groups: tuple[str, ...] = ()

    def covers(self, other: Self) -> bool:
        """True if everything that `other` could do or prove itself with is still here."""

        def keeps(mine: Collection[object] | None, theirs: Collection[object] | None) -> bool:
            return mine is None or (theirs is not None and all(item in mine for item in theirs))

        lists = ("grant_types", "auth_methods", "redirect_uris", "servers", "scopes", "groups")
        return all(keeps(getattr(self, name), getattr(other, name)) for name in lists) and keeps(
            (self.jwks or {}).get("keys", ()), (other.jwks or {}).get("keys", ())
        )


class _Metadata(BaseModel):
    """Unknown members are ignored (section 2), and null counts as absent."""

    model_config = ConfigDict(strict=True)

    client_name: str | None = None
    redirect_uris: list[str] | None = None
    grant_types: list[str] | None = None
    response_types: list[str] | None = None
    token_endpoint_auth_method: str | None = None
    token_endpoint_auth_methods_supported: list[str] | None = None
    jwks: dict[str, Any] | None = None
    jwks_uri: str | None = None
    id_token_signed_response_alg: Literal["RS256", "ES256"] | None = None
    dpop_bound_access_tokens: bool | None = None


def document_url(client_id: str) -> HttpUrl:
    """The "Client Identifier" section of the client ID metadata document draft."""
    try:
        url = parse_http_url(client_id)
    except ValueError as error:
        raise ValueError(f"the client_id {error}") from None
    if not client_id.startswith("https://") or url.path in ("", "/"):
        raise ValueError("the client_id must be an https URL with a path")
    if {".", ".."}.intersection(unquote(url.path).split("/")):
        raise ValueError("the client_id must have no '.' or '..' segment")
    return url


def profile_from_document(document: object, url: str, private_uris: Collection[str]) -> Profile:
    if not isinstance(document, dict) or document.get("client_id") != url:
        raise ValueError("its client_id must equal the URL that it is served from")
    metadata = _parse(document)
    declared = metadata.token_endpoint_auth_method
    if {"client_secret", "client_secret_expires_at"} & document.keys() or "secret" in (declared or ""):
        raise ValueError("a client document cannot use a shared secret")
    offered = [*filter(None, [declared]), *(metadata.token_endpoint_auth_methods_supported or ())] or ["none"]
    # A client that declares a key is confidential, and must not be usable without it.
    accepted = ["private_key_jwt"] if declared == "private_key_jwt" else PUBLIC_KEY_METHODS
    return _profile(metadata, [method for method in accepted if method in offered], private_uris)


def profile_from_registration(request: object, private_uris: Collection[str]) -> Profile:
    metadata = _parse(request)
    method = metadata.token_endpoint_auth_method or "client_secret_basic"
    return _profile(metadata, [method] if method in AUTH_METHODS else [], private_uris)


def _parse(value: object) -> _Metadata:
    if not isinstance(value, dict):
        raise ValueError("client metadata must be a JSON object")
    try:
        return _Metadata.model_validate(value)
    except ValidationError as error:
        raise ValueError(
            f"'{error.errors()[0]['loc'][0]}' has a wrong type or an unsupported value"
        ) from None


def _profile(metadata: _Metadata, auth_methods: list[str], private_uris: Collection[str]) -> Profile:
    """Keep what we have in common with the client, and refuse only if that leaves it no way in."""
    uris = [uri for uri in metadata.redirect_uris or () if redirect_uris.is_acceptable(uri, private_uris)]
    grant_types = [name for name in _OPEN_GRANTS if name in (metadata.grant_types or INTERACTIVE_GRANTS)]
    uses_code = "authorization_code" in grant_types and "code" in (metadata.response_types or ["code"])
    if not (uses_code and uris):
        if {DEVICE_GRANT, ASSERTION_GRANT}.isdisjoint(grant_types):
            if not uris:
                raise NoRedirectUriError(
                    "'redirect_uris' must hold an https or loopback URI, without a fragment"
                )
            raise ValueError("'grant_types' must include authorization_code, and 'response_types' code")
        uris, grant_types = [], [name for name in grant_types if name != "authorization_code"]
    if not auth_methods:
        raise ValueError("its 'token_endpoint_auth_method' is not supported")
    uses_key = "private_key_jwt" in auth_methods
    if uses_key and auth_methods != ["private_key_jwt"] and not (metadata.jwks or metadata.jwks_uri):
        auth_methods, uses_key = ["none"], False
    if uses_key:
        _check_keys(metadata)
    return Profile(
        name=visible(metadata.client_name or "", _MAX_NAME_LENGTH),
        grant_types=tuple(grant_types),
        auth_methods=tuple(auth_methods),
        redirect_uris=tuple(dict.fromkeys(uris)),
        jwks=metadata.jwks if uses_key else None,
        jwks_uri=metadata.jwks_uri if uses_key else None,
        id_token_algorithm=metadata.id_token_signed_response_alg or "RS256",
        requires_dpop=bool(metadata.dpop_bound_access_tokens),
    )


def _check_keys(metadata: _Metadata) -> None:
    if (metadata.jwks is None) == (metadata.jwks_uri is None):
        raise ValueError("private_key_jwt needs one of 'jwks' and 'jwks_uri'")
    if metadata.jwks_uri is None:
        parse_jwks(metadata.jwks)
    elif not (
        metadata.jwks_uri.startswith("https://") and redirect_uris.is_acceptable(metadata.jwks_uri, ())
    ):
        raise ValueError("'jwks_uri' must be an https URL")
