"""A real mcpweir in a folder of its own, and the requests that tests make of it."""

import asyncio
import contextlib
import json
import secrets
from dataclasses import dataclass
from functools import cached_property

import httpx2
import jwt
from authlib.oauth2.rfc7636 import create_s256_code_challenge
from ruamel.yaml import YAML
from typer.testing import CliRunner

from mcpweir import cli
from mcpweir.application import Application
from mcpweir.config import Config
from mcpweir.demo.browser import Browser, Page
from mcpweir.demo.processes import free_ports, python_module, running, wait_for_port
from mcpweir.state import open_state
from mcpweir_authz.store.upkeep import keep_up
from tests.support.servers import eventually, serving

PASSWORD = "correct horse battery"
CALLBACK = "http://127.0.0.1/callback"
BILLING = "https://billing.example.com/mcp"
WIKI = "https://wiki.example.com"
SERVERS = {
    "billing": {
        "resource": BILLING,
        "scopes": {"billing:read": "Read invoices", "billing:write": "Issue and cancel invoices"},
        "default_scopes": ["billing:read"],
        "groups": {"staff": ["billing:read"], "finance": ["billing:read", "billing:write"]},
    },
    "wiki": {"resource": WIKI},
}
ALLOW_ALL = (
    "version: 1\nrules: [{id: all, tools: ['*/*'], resources: ['*/*'], prompts: ['*/*'], effect: allow}]"
)


def claims_of(token):
    return jwt.decode(token, options={"verify_signature": False})


def query_of(response):
    assert response.status_code == 303, response.text
    return dict(httpx2.URL(response.headers["location"]).params)


def error_of(response):
    return response.status_code, response.json().get("error")


def present(fields):
    return {name: value for name, value in fields.items() if value is not None}


class Deployment:
    def __init__(self, folder, policy=ALLOW_ALL, **settings):
        (self.port,) = free_ports(1)
        self.url = f"http://127.0.0.1:{self.port}"
        self.issuer = settings.get("issuer", self.url)
        self.config_path = folder / "mcpweir.yaml"
        self.log_path = folder / "server.log"
        self.settings = {"issuer": self.issuer, "listen": f"127.0.0.1:{self.port}", "servers": SERVERS}
        self.configure(**settings)
        (folder / "policy.yaml").write_text(policy)
        self.http = Browser()
        self.http.base_url = self.url
        self._running = contextlib.ExitStack()

    def configure(self, **settings):
        self.settings = present(self.settings | settings)
        YAML(typ="safe").dump(self.settings, self.config_path)

    def start(self, wrap=lambda application: application):
        self.application = Application(Config.load(self.config_path))
        self._running.enter_context(
            serving(wrap(self.application), self.port, self.application.begin_shutdown)
        )
        return self

    def start_process(self, *arguments):
        command = python_module("mcpweir", "serve", "-c", str(self.config_path), *arguments)
        self.process = self._running.enter_context(running(command, self.log_path))
        wait_for_port(self.port, self.process, self.log_path)
        assert self.http.get("/readyz").status_code == 200
        return self

    def stop(self):
        self._running.close()

    def restart(self, **settings):
        self.stop()
        self.configure(**settings)
        self.start()

    def command(self, *arguments, stdin=None, exit_code=0):
        result = CliRunner().invoke(
            cli.app, [*arguments, "-c", str(self.config_path)], stdin, catch_exceptions=False
        )
        assert result.exit_code == exit_code, result.output
        return json.loads(result.stdout) if "json" in arguments else result.output

    @contextlib.contextmanager
    def store(self):
        store = open_state(Config.load(self.config_path))
        with contextlib.closing(store):
            yield store

    def records(self, event):
        lines = self.command("log", "show", f"--event={event}", "--format=json").splitlines()
        return [json.loads(line) for line in lines]

    def change_policy(self, text, name="policy.yaml", outcome="policy.reloaded"):
        before = len(self.records(outcome))
        self.config_path.with_name(name).write_text(text)
        eventually(lambda: len(self.records(outcome)) > before)

    def pin(self):
        before = len(self.records("policy.reloaded"))
        output = self.command("pin")
        eventually(lambda: len(self.records("policy.reloaded")) > before)
        return output

    def gateway_token(self, server, user=None, groups=(), **parameters):
        """Of a person, or else of a new machine."""
        resource = f"{self.issuer}/mcp/{server}"
        if user:
            return self.flow(self.browser_of(user), resource=resource, **parameters).tokens()["access_token"]
        machine = self.add_client(f"--server={server}", *(f"--group={group}" for group in groups))
        return self.machine_token(machine, resource=resource, **parameters).json()["access_token"]

    def add_user(self, *groups):
        name = f"user-{secrets.token_hex(4)}"
        self.command(
            "user", "add", name, "--password-stdin", *(f"--group={g}" for g in groups), stdin=PASSWORD
        )
        return name

    def add_client(self, *options):
        return self.command("client", "add", f"app-{secrets.token_hex(4)}", *options, "--format", "json")

    def register(self, **metadata):
        defaults = {"redirect_uris": [CALLBACK], "token_endpoint_auth_method": "none"}
        return self.http.post("/register", json=present(defaults | metadata))

    def browser_of(self, name):
        browser = Browser()
        home = browser.submit(browser.get(f"{self.url}/"), username=name, password=PASSWORD)
        assert Page(home).heading == "You are signed in"
        return browser

    @cached_property
    def user(self):
        return self.add_user("finance")

    @cached_property
    def browser(self):
        return self.browser_of(self.user)

    @cached_property
    def client_id(self):
        return self.register().json()["client_id"]

    def flow(self, browser=None, **parameters):
        client_id = parameters.pop("client_id") if "client_id" in parameters else self.client_id
        verifier = secrets.token_urlsafe(48)
        defaults = {
            "response_type": "code",
            "client_id": client_id,
            "redirect_uri": CALLBACK,
            "resource": BILLING,
            "state": "some state & more",
            "code_challenge": create_s256_code_challenge(verifier),
            "code_challenge_method": "S256",
        }
        return Flow(self, browser or self.browser, present(defaults | parameters), verifier)

    def token(self, auth=None, **fields):
        return self.http.post("/token", data=present(fields), auth=auth)

    def machine_token(self, client, **fields):
        return self.token(grant_type="client_credentials", **client | fields)

    def refresh(self, refresh_token, **fields):
        client_id = fields.pop("client_id") if "client_id" in fields else self.client_id
        return self.token(
            grant_type="refresh_token", refresh_token=refresh_token, client_id=client_id, **fields
        )

    def accepts(self, access_token):
        """Whether the token verifies. One without `openid` is told so only after it has."""
        self.http.get("/readyz")  # makes the worker catch up, which on PostgreSQL can take 50 ms
        status = self.http.get("/userinfo", headers={"Authorization": f"Bearer {access_token}"}).status_code
        assert status in (200, 401, 403)
        return status != 401

    def visit(self, authorization_url):
        return self.browser.submit(self.browser.get(authorization_url), decision="allow").headers["location"]

    def keep_up(self):
        """One round of the sweeping and key upkeep that the server does each minute."""
        with self.store() as store:
            asyncio.run(keep_up(store, Config.load(self.config_path).settings.tokens.key_lifetime))


@dataclass
class Flow:
    weir: Deployment
    browser: Browser
    parameters: dict
    verifier: str

    @property
    def url(self):
        return str(httpx2.URL(f"{self.weir.url}/authorize", params=self.parameters))

    def start(self, wrap=lambda application: application):
        return self.browser.get(self.url)

    def decide(self, decision="allow"):
        page = self.start()
        assert page.status_code == 200, page.headers.get("location", page.text)
        return self.browser.submit(page, decision=decision)

    @cached_property
    def code(self):
        return query_of(self.decide())["code"]

    def redeem(self, **fields):
        sent = {name: self.parameters.get(name) for name in ("client_id", "redirect_uri", "resource")}
        sent |= {"grant_type": "authorization_code", "code": self.code, "code_verifier": self.verifier}
        return self.weir.token(**sent | fields)

    def tokens(self, **fields):
        response = self.redeem(**fields)
        assert response.status_code == 200, response.text
        return response.json()
