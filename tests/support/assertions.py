"""A client's own key, for private_key_jwt."""

import secrets
import time

import jwt
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

from tests.support.deployment import present

_GENERATORS = {
    "RS256": lambda: rsa.generate_private_key(65537, 2048),
    "ES256": lambda: ec.generate_private_key(ec.SECP256R1()),
    "EdDSA": ed25519.Ed25519PrivateKey.generate,
}


class ClientKey:
    def __init__(self, algorithm="ES256"):
        self.algorithm = algorithm
        self.kid = secrets.token_hex(4)
        self.private = _GENERATORS[algorithm]()
        self.signing = jwt.Key.load(self.private, algorithm)
        public = jwt.get_algorithm_by_name(algorithm).to_jwk(self.private.public_key(), as_dict=True)
        self.jwk = {**public, "kid": self.kid}
        self.jwks = {"keys": [self.jwk]}

    def fields(self, client_id, audience, headers=None, **claims):
        defaults = {"iss": client_id, "sub": client_id, "aud": audience}
        defaults |= {"exp": int(time.time()) + 60, "jti": secrets.token_hex(8)}
        assertion = jwt.encode(
            present(defaults | claims), self.signing, self.algorithm, headers or {"kid": self.kid}
        )
        return {
            "client_assertion_type": "urn:ietf:params:oauth:client-assertion-type:jwt-bearer",
            "client_assertion": assertion,
        }
