"""Verification of access tokens, for the gateway and for servers that verify for themselves."""
