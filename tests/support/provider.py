"""node oidc-provider on loopback, as the company's identity provider and as a third party."""

import contextlib
import json
import secrets
import time

import jwt

from mcpweir.demo.browser import Browser, Page
from mcpweir.demo.processes import free_ports, running, wait_for_port
from tests.support import programs
from tests.support.assertions import ClientKey
from tests.support.deployment import present

GROUPS = {"staff": {"groups": ["engineering", "accounting"]}, "finance": {"groups": "accounting"}}


class Provider:
    def __init__(self, port):
        self.issuer = f"http://127.0.0.1:{port}"
        self.key = ClientKey("RS256")
        self.http = Browser()

    def control(self, **changes):
        return self.http.post(f"{self.issuer}/control", json=changes).json()

    def refreshes_by(self, client):
        return self.control()["refreshes"].count(client["client_id"])

    def add_person(self, *groups, **claims):
        subject = secrets.token_hex(6)
        self.describe(subject, **{"preferred_username": f"p{subject}", "groups": groups} | claims)
        return subject

    def describe(self, subject, **claims):
        """With no claims, the person is disabled."""
        self.control(people={subject: claims or None})

    def register(self, callback, **metadata):
        metadata |= {"redirect_uris": [callback], "grant_types": ["authorization_code", "refresh_token"]}
        answer = self.http.post(f"{self.issuer}/reg", json=metadata).json()
        settings = {name: answer[name] for name in ("client_id", "client_secret")}
        return settings | {"issuer": self.issuer, "parameters": {"prompt": "consent"}}

    def for_sign_in(self, weir, **settings):
        base = f"{weir.issuer}/sign-in/corp"
        registered = self.register(f"{base}/callback", backchannel_logout_uri=f"{base}/logout")
        return present(registered | {"label": "Corp ID", "groups": GROUPS} | settings)

    def for_account(self, weir, server):
        registered = self.register(f"{weir.issuer}/connect/{server}/callback")
        return registered | {"label": "Calendar", "scopes": ["openid", "offline_access", "calendar"]}

    def subject_of(self, account, token):
        """None unless the token is in force."""
        credentials = (account["client_id"], account["client_secret"])
        answer = self.http.post(f"{self.issuer}/token/introspection", data={"token": token}, auth=credentials)
        return answer.json().get("sub")

    def sign(self, typ="JWT", key=None, **claims):
        now = int(time.time())
        usual = {"iss": self.issuer, "iat": now, "exp": now + 300, "jti": secrets.token_hex(8)}
        return jwt.encode(
            present(usual | claims), (key or self.key).signing, "RS256", {"typ": typ, "kid": self.key.kid}
        )

    def visit(self, browser, departure, subject):
        """Go through its pages, and return the URL by which it sends the browser back."""
        for cookie in [each.name for each in browser.cookies.jar if not each.name.startswith("mcpweir")]:
            browser.cookies.delete(cookie)
        response = departure
        while True:
            if response.is_redirect:
                url = str(response.url.join(response.headers["location"]))
                if not url.startswith(f"{self.issuer}/"):
                    return url
                response = browser.get(url)
            else:
                assert response.status_code == 200, response.text
                page = Page(response)
                response = browser.post(page.action, data=page.fields | {"login": subject, "password": "any"})

    def leave(self, weir, browser, url=None):
        """Press its button on the sign-in page."""
        return press(browser, browser.get(url or f"{weir.url}/"), "/sign-in/corp")

    def sign_in(self, weir, subject, browser=None):
        browser = browser or Browser()
        browser.answer = browser.get(self.visit(browser, self.leave(weir, browser), subject))
        return browser

    def connect(self, weir, browser, server, subject):
        departure = browser.submit(browser.get(f"{weir.url}/connect/{server}"))
        return browser.get(self.visit(browser, departure, subject))


def press(browser, response, action, **typed):
    """Send one of several forms on a page."""
    (form,) = [
        each for each in response.text.split("<form ") if f'action="{action}"' in each.partition(">")[0]
    ]
    page = Page(type("Part", (), {"url": response.url, "text": f"<form {form}"}))
    return browser.post(page.action, data=page.fields | typed)


@contextlib.contextmanager
def running_provider(folder):
    (port,) = free_ports(1)
    provider, log = Provider(port), folder / "provider.log"
    jwk = jwt.get_algorithm_by_name("RS256").to_jwk(provider.key.private, as_dict=True)
    jwk = json.dumps(present(jwk | {"kid": provider.key.kid, "key_ops": None}))
    with running(
        [programs.node(), str(programs.NODE_PROJECT / "provider.js"), str(port), jwk], log
    ) as process:
        wait_for_port(port, process, log)
        yield provider
