"""What the issuer and a verifier agree on about the revocation feed."""

FEED_PATH = "/revocations"
JWKS_PATH = "/jwks.json"
FEED_JWT_TYPE = "revocations+jwt"
FEED_VERSION = 1
LONG_POLL_SECONDS = 5
