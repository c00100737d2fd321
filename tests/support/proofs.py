"""A client's DPoP key, with joserfc as a second opinion on thumbprints."""

import hashlib
import secrets
import time

import jwt
from joserfc.jwk import import_key

from mcpweir_core.encoding import b64url
from tests.support.assertions import ClientKey
from tests.support.deployment import present


class ProofKey(ClientKey):
    @property
    def thumbprint(self):
        return import_key(present(self.jwk | {"key_ops": None})).thumbprint()

    def proof(self, url, token=None, header=None, **claims):
        usual = {"jti": secrets.token_hex(8), "htm": "POST", "htu": url, "iat": int(time.time())}
        usual["ath"] = token and b64url(hashlib.sha256(token.encode()).digest())
        headers = {"typ": "dpop+jwt", "jwk": self.jwk} | (header or {})
        return jwt.encode(present(usual | claims), self.signing, self.algorithm, headers)

    def headers(self, url, token, **changes):
        return {"Authorization": f"DPoP {token}", "DPoP": self.proof(url, token, **changes)}

    def token(self, weir, **fields):
        return weir.http.post(
            "/token", data=present(fields), headers={"DPoP": self.proof(f"{weir.issuer}/token")}
        )
