"""A server with tokens of its own, made to accept those that the gateway mints for its callers."""

import functools

import jwt


def trusting_the_gateway(server):
    token_of = functools.cache(server.issue)

    async def app(scope, receive, send):
        headers = dict(scope.get("headers", ()))
        token = headers.get(b"authorization", b"").decode().removeprefix("Bearer ")
        if token.count(".") == 2:
            user = jwt.decode(token, options={"verify_signature": False})["sub"]
            headers[b"authorization"] = f"Bearer {token_of(user)}".encode()
            scope = scope | {"headers": list(headers.items())}
        await server.app(scope, receive, send)

    return app
