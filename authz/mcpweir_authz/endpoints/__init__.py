"""The endpoints that programs call, as bare ASGI handlers."""
