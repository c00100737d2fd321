"""A private key that signs JWTs."""

from collections.abc import Mapping

from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, padding, rsa
from cryptography.hazmat.primitives.asymmetric.utils import decode_dss_signature
from jwt import PyJWK, get_algorithm_by_name

from mcpweir_authz.store.signing_keys import PrivateKey
from mcpweir_core import strict_json
from mcpweir_core.encoding import b64url

_SHA256 = hashes.SHA256()
_ECDSA = ec.ECDSA(_SHA256)


class Signer:
    def __init__(self, kid: str, algorithm: str, key: PrivateKey) -> None:
        self._key = key
        self._header = {"alg": algorithm, "kid": kid}
        self._encoded_headers: dict[str, str] = {}
        public = get_algorithm_by_name(algorithm).to_jwk(key.public_key(), as_dict=True)
        self.jwk = {**public, **self._header, "use": "sig"}
        self.jwk.pop("key_ops", None)  # RFC 7517 section 4.3: not together with "use"
        self.public_key = PyJWK(self.jwk)

    def sign(self, media_type: str, claims: Mapping[str, object]) -> str:
        # `jwt.encode` would check the key and encode the header anew for every token.
        header = self._encoded_headers.get(media_type)
        if header is None:
            header = b64url(strict_json.dumps({**self._header, "typ": media_type}))
            self._encoded_headers[media_type] = header
        signed = f"{header}.{b64url(strict_json.dumps(claims))}"
        return f"{signed}.{b64url(self._signature(signed.encode()))}"

    def _signature(self, data: bytes) -> bytes:
        """RFC 7518 sections 3.3 and 3.4."""
        if isinstance(self._key, rsa.RSAPrivateKey):
            return self._key.sign(data, padding.PKCS1v15(), _SHA256)
        r, s = decode_dss_signature(self._key.sign(data, _ECDSA))
        return r.to_bytes(32) + s.to_bytes(32)
