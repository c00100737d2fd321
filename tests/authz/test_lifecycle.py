"""Nothing revoked or spent ever works again, and nothing live stops working."""

import time
from dataclasses import dataclass, field

import jwt
import pytest
import time_machine
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    Bundle,
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)

from mcpweir_core.durations import DAY, HOUR
from tests.support.deployment import BILLING, CALLBACK, WIKI, Flow, claims_of, error_of

RESOURCES = {"billing": BILLING, "wiki": WIKI}
GRACE, ACCESS_LIFETIME, IDLE, LIFETIME = 30, 300, 7 * DAY, 30 * DAY
SERVER, ONE_OF_TWO = st.sampled_from(list(RESOURCES)), st.sampled_from([0, 1])


@dataclass
class GrantModel:
    flow: Flow = field(repr=False)
    id: str
    owners: dict  # what `revoke` can name it by
    created_at: float
    rotated_at: float
    refresh_tokens: list = field(repr=False)
    ended: bool = False

    @property
    def is_expired(self):
        return time.time() >= min(self.rotated_at + IDLE, self.created_at + LIFETIME)


@dataclass
class TokenModel:
    text: str = field(repr=False)
    owners: dict
    expires_at: int
    revoked: bool = False


class Lifecycle(RuleBasedStateMachine):
    grants = Bundle("grants")

    def __init__(self, weir, clock, users, clients, machine):
        super().__init__()
        self.weir, self.clock, self.users, self.clients, self.machine = weir, clock, users, clients, machine
        self.all_grants, self.tokens, self.browsers = [], [], {}

    def remember(self, text, owners):
        owners = owners | {"key": jwt.get_unverified_header(text)["kid"]}
        self.tokens.append(TokenModel(text, owners, int(time.time()) + ACCESS_LIFETIME))

    def end(self, kind, name):
        for grant in self.all_grants:
            grant.ended |= grant.owners.get(kind) == name
        for token in self.tokens:
            token.revoked |= token.owners.get(kind) == name

    @initialize(target=grants)
    def begin(self):
        return self.issue(0, 0, "billing")

    @rule(target=grants, user=ONE_OF_TWO, client=ONE_OF_TWO, server=SERVER)
    def issue(self, user, client, server):
        name, client_id = self.users[user], self.clients[client]
        if name not in self.browsers:
            self.browsers[name] = self.weir.browser_of(name)
        flow = self.weir.flow(self.browsers[name], client_id=client_id, resource=RESOURCES[server])
        tokens = flow.tokens()
        grant_id = claims_of(tokens["access_token"])["grant_id"]
        owners = {"grant": grant_id, "user": name, "client": client_id, "server": server}
        self.all_grants.append(
            GrantModel(flow, grant_id, owners, time.time(), time.time(), [tokens["refresh_token"]])
        )
        self.remember(tokens["access_token"], owners)
        return self.all_grants[-1]

    @rule(server=SERVER)
    def issue_to_machine(self, server):
        text = self.weir.machine_token(self.machine, resource=RESOURCES[server]).json()["access_token"]
        self.remember(text, {"client": self.machine["client_id"], "server": server})

    @rule(grant=grants)
    def refresh(self, grant):
        response = self.weir.refresh(grant.refresh_tokens[-1], client_id=grant.owners["client"])
        if grant.ended or grant.is_expired:
            assert error_of(response) == (400, "invalid_grant")
            return
        assert response.json()["refresh_token"] not in grant.refresh_tokens
        grant.refresh_tokens.append(response.json()["refresh_token"])
        grant.rotated_at = time.time()
        self.remember(response.json()["access_token"], grant.owners)

    @rule(grant=grants, steps_back=st.sampled_from([1, 1, 2]), wait=st.sampled_from([0, GRACE - 1, GRACE]))
    def replay_refresh_token(self, grant, steps_back, wait):
        if len(grant.refresh_tokens) <= steps_back:
            self.refresh(grant)
        if len(grant.refresh_tokens) <= steps_back:
            return
        self.clock.shift(wait)
        response = self.weir.refresh(grant.refresh_tokens[-1 - steps_back], client_id=grant.owners["client"])
        is_live = not (grant.ended or grant.is_expired)
        if is_live and steps_back == 1 and time.time() - grant.rotated_at < GRACE:
            assert response.json()["refresh_token"] == grant.refresh_tokens[-1]
            self.remember(response.json()["access_token"], grant.owners)
        else:
            assert error_of(response) == (400, "invalid_grant")
            if is_live:
                self.end("grant", grant.id)

    @rule(grant=grants)
    def replay_code(self, grant):
        assert error_of(grant.flow.redeem()) == (400, "invalid_grant")
        self.end("grant", grant.id)

    @rule(grant=grants, kind=st.sampled_from(["user", "client", "server"]))
    def operator_revokes(self, grant, kind):
        self.weir.command("revoke", f"--{kind}", grant.owners[kind])
        self.end(kind, grant.owners[kind])
        if kind == "user":
            self.browsers.pop(grant.owners["user"], None)

    @rule(grant=grants)
    def client_revokes_grant(self, grant):
        fields = {"token": grant.refresh_tokens[-1], "client_id": grant.owners["client"]}
        assert self.weir.http.post("/revoke", data=fields).status_code == 200
        self.end("grant", grant.id)

    @rule(index=st.integers(0, 20))
    def client_revokes_token(self, index):
        token = self.tokens[index % len(self.tokens)]
        client = self.machine if "user" not in token.owners else {"client_id": token.owners["client"]}
        assert self.weir.http.post("/revoke", data={"token": token.text, **client}).status_code == 200
        token.revoked = True

    @rule()
    def rotate_keys(self):
        self.weir.command("keys", "rotate")

    @rule()
    def revoke_latest_key(self):
        kid = self.tokens[-1].owners["key"]
        if kid in self.weir.http.get("/jwks.json").text:
            self.weir.command("keys", "revoke", kid)
            self.end("key", kid)

    @rule()
    def restart(self):
        self.weir.restart()

    @rule(seconds=st.sampled_from([1, 100, 299, 2 * HOUR, 6 * DAY, 8 * DAY]))
    def time_passes(self, seconds):
        self.clock.shift(seconds)
        self.weir.keep_up()
        if seconds > HOUR:
            self.browsers.clear()

    @invariant()
    def exactly_the_live_tokens_work(self):
        for token in self.tokens:
            assert self.weir.accepts(token.text) == (not token.revoked and time.time() < token.expires_at), (
                token
            )

    def teardown(self):
        for grant in self.all_grants:
            self.refresh(grant)


@pytest.fixture
def new_machine(deploy, new_database):
    with time_machine.travel(int(time.time()), tick=False) as clock:
        weir = deploy(database=new_database()).start()
        users = [weir.add_user("staff") for _ in range(2)]
        both = ("--server=billing", "--server=wiki")
        clients = [
            weir.add_client(*both, "--public", f"--redirect-uri={CALLBACK}")["client_id"] for _ in range(2)
        ]
        machine = weir.add_client(*both, "--group=staff")
        yield lambda: Lifecycle(weir, clock, users, clients, machine)


def test_random_histories(new_machine):
    run_state_machine_as_test(new_machine, settings=settings(max_examples=15, stateful_step_count=25))


def test_history_along_the_edges(new_machine):
    """The last second of the grace time and of a revocation's use, which a short random run can miss."""
    machine = new_machine()
    revoked, replayed = machine.issue(0, 0, "billing"), machine.issue(1, 1, "wiki")
    for step in [
        lambda: machine.operator_revokes(revoked, "user"),
        lambda: machine.replay_refresh_token(replayed, 1, GRACE - 1),
        lambda: machine.replay_refresh_token(replayed, 1, 1),
        lambda: machine.issue_to_machine("wiki"),
        machine.rotate_keys,
        lambda: machine.time_passes(ACCESS_LIFETIME - GRACE - 1),
        machine.restart,
        machine.teardown,
    ]:
        step()
        machine.exactly_the_live_tokens_work()
