"""The OAuth 2.1 and OpenID Connect server: says who the caller is."""
