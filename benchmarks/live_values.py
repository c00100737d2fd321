"""Stands before a server, and puts a fresh credential in place of each `$name` in a request."""

import asyncio
import contextlib
import itertools
import json
import re
from collections import Counter
from functools import cached_property, partial
from urllib.parse import parse_qsl, urlencode

import httpx2
import pyotp

from benchmarks.oauth_description import CLAIMS
from mcpweir.demo.browser import Browser, Page
from mcpweir_core.asgi import read_body, read_headers
from mcpweir_core.wire.messages import without
from tests.support.assertions import ClientKey
from tests.support.deployment import BILLING, CALLBACK, PASSWORD
from tests.support.devices import Device
from tests.support.proofs import ProofKey

LOGOUT = {"http://schemas.openid.net/event/backchannel-logout": {}}


class Doorman:
    def __init__(self, weir, provider):
        self.weir, self.provider, self.statuses = weir, provider, {}
        self.client_key, self.proof_key = ClientKey(), ProofKey()
        self._numbers = itertools.count()

    def prepare(self):
        weir, jwks = self.weir, self.weir.config_path.with_name("jwks.json")
        jwks.write_text(json.dumps(self.client_key.jwks))
        usual = ("--server=billing", "--group=finance")
        self.app = weir.add_client("--server=billing", "--identity-assertions", "--device-flow")
        self.machine = weir.add_client(*usual)
        self.keyed = weir.add_client(*usual, f"--jwks={jwks}")["client_id"]
        self.person, self.visitor = self.provider.add_person("accounting"), weir.add_user()
        self.admin = weir.browser_of(weir.add_user("admins", "finance"))

    def before(self, application):
        async def app(scope, receive, send):
            if scope["type"] != "http":
                return await application(scope, receive, send)
            number = next(self._numbers)
            scope["client"] = (
                f"10.0.{number >> 8 & 255}.{number & 255}",
                0,
            )  # or the limits would end the run
            headers = read_headers(scope)
            if not headers.get(b"user-agent", b"").startswith(b"schemathesis"):
                return await application(scope, receive, send)
            operation = f"{scope['method']} {scope['path']}"
            scope["path"] = scope["path"].partition("~")[0]
            body = await asyncio.to_thread(
                Values(self, scope).fill, headers, await read_body(headers, receive, 1 << 30)
            )

            async def filled():
                return {"type": "http.request", "body": body}

            async def noting(message):
                if "status" in message:
                    self.statuses.setdefault(operation, Counter())[message["status"]] += 1
                    # Schemathesis must stay here.
                    message["headers"] = [each for each in message["headers"] if each[0] != b"location"]
                await send(message)

            return await application(scope, filled, noting)

        return app


class Values:
    """Of one request. The method `_name` makes `$name`."""

    def __init__(self, doorman, scope):
        self.doorman, self.scope, self.weir, self.provider = doorman, scope, doorman.weir, doorman.provider
        self.browser, self.change, self.hidden, self.token = doorman.admin, {}, {}, None

    def fill(self, headers, body):
        self.scope["query_string"], body = self.in_form(self.scope["query_string"]), self.in_form(body)
        for name in (b"authorization", b"dpop"):
            headers |= (
                {name: self.value(headers[name].decode("latin-1")).encode("latin-1")}
                if name in headers
                else {}
            )
        cookies = "; ".join(f"{each.name}={each.value}" for each in self.browser.cookies.jar)
        headers |= {b"cookie": cookies.encode(), b"content-length": b"%d" % len(body)}
        self.scope["headers"] = list(headers.items())
        return body

    def in_form(self, encoded):
        if b"%24" not in encoded and b"signed=" not in encoded:
            return encoded
        pairs = parse_qsl(encoded.decode("latin-1"), keep_blank_values=True, encoding="latin-1")
        name, _, value = dict(pairs).get("signed", "").partition("=")
        with contextlib.suppress(ValueError):
            self.change = {name: json.loads(value)} if name in CLAIMS.split() else {}
        pairs = [
            (name, self.value(text)) for name, text in sorted(pairs, key=lambda pair: pair[1] != "$form")
        ]
        return urlencode([*pairs, *without(self.hidden, *dict(pairs)).items()], encoding="latin-1").encode()

    def value(self, text):
        make = getattr(self, f"_{text[1:]}", None) if re.fullmatch(r"\$[a-z][a-z_]*", text) else None
        return make() if make else text

    @cached_property
    def flow(self):
        return self.weir.flow(scope="openid billing:read")

    @cached_property
    def returned(self):
        """From the identity provider."""
        self.browser = Browser()
        departure = self.provider.leave(self.weir, self.browser)
        return httpx2.URL(self.provider.visit(self.browser, departure, self.doorman.person)).params

    def page(self):
        weir, path = self.weir, self.scope["path"]
        if path == "/consent":
            return weir.flow(self.browser).start()
        if path == "/device/consent":
            self.browser = weir.browser
            return Device(weir).consent_page(self.browser)
        if path in ("/sign-out", "/second-factor"):
            self.browser = weir.browser_of(self.doorman.visitor if path == "/sign-out" else weir.add_user())
        elif path.startswith("/sign-in"):
            self.browser = Browser()
        pages = {"/sign-out": "/", "/sign-in/corp": "/", "/admin/revoke": f"{path}?target=server&name=wiki"}
        return self.browser.get(weir.url + pages.get(path, path))

    def _form(self):
        page, action = self.page(), f'action="{self.scope["path"]}"'
        form = next(each for each in page.text.split("<form ") if action in each.partition(">")[0])
        self.hidden = Page(httpx2.Response(200, text=f"<form {form}", request=page.request)).fields
        return self.hidden["csrf"]

    def _bound(self):
        redeemed = {"code": self.flow.code, "code_verifier": self.flow.verifier, "client_id": self._public()}
        answer = self.doorman.proof_key.token(
            self.weir, grant_type="authorization_code", redirect_uri=CALLBACK, **redeemed
        )
        self.token = answer.json()["access_token"]
        return f"DPoP {self.token}"

    def _proof(self):
        url, claims = self.weir.issuer + self.scope["path"], {"htm": self.scope["method"]} | self.change
        return self.signed(lambda **claims: self.doorman.proof_key.proof(url, self.token, **claims), claims)

    def _client_assertion(self):
        sign = partial(self.doorman.client_key.fields, self.doorman.keyed, self.weir.issuer)
        return self.signed(lambda **claims: sign(**without(claims, "client_id"))["client_assertion"], {})

    def _identity(self):
        claims = {"sub": "u1", "aud": self.weir.issuer, "resource": BILLING, "groups": ["accounting"]}
        return self.signed(
            partial(self.provider.sign, "oauth-id-jag+jwt"), claims | {"client_id": self._app()}
        )

    def _workload(self):
        return self.signed(self.provider.sign, {"sub": "job", "aud": self.weir.issuer})

    def _logout(self):
        audience = self.weir.settings["sign_in"]["providers"]["corp"]["client_id"]
        return self.signed(self.provider.sign, {"sub": "u1", "aud": audience, "events": LOGOUT})

    def signed(self, sign, claims):
        try:
            return sign(**claims | self.change)
        except (TypeError, ValueError):  # PyJWT will not write that
            return sign(**without(claims, *self.change))

    def _app(self):
        return self.doorman.app["client_id"]

    def _secret(self):
        return self.doorman.app["client_secret"]

    def _machine(self):
        return self.doorman.machine["client_id"]

    def _machine_secret(self):
        return self.doorman.machine["client_secret"]

    def _public(self):
        return self.weir.client_id

    def _code(self):
        return self.flow.code

    def _verifier(self):
        return self.flow.verifier

    def _access(self):
        return self.weir.flow(scope="openid billing:read").tokens()["access_token"]

    def _bearer(self):
        return f"Bearer {self._access()}"

    def _refresh(self):
        return self.weir.flow().tokens()["refresh_token"]

    def _device_code(self):
        return Device(self.weir, self.doorman.app).decide().codes["device_code"]

    def _user_code(self):
        return Device(self.weir).codes["user_code"]

    def _user(self):
        return self.weir.user

    def _password(self):
        return PASSWORD

    def _totp(self):
        return pyotp.TOTP(self.hidden["secret"]).now() if self.hidden else "123456"

    def _state(self):
        return self.returned["state"]

    def _idp_code(self):
        return self.returned["code"]

    def _idp(self):
        return self.provider.issuer
