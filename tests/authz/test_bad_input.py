import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mcpweir_authz.clients import authentication
from mcpweir_core.storage.counters import Limit
from tests.support.deployment import error_of

FORM = {"Content-Type": "application/x-www-form-urlencoded"}
ODD_TEXT = st.text(st.characters(codec="utf-8"), max_size=20) | st.sampled_from(
    ["\0", "%", '"\\', "\r\n", "9" * 5000, "https://[", "https://:/x", "e30.e30.", "W10.W10.AA", "mwr1_"]
)
ODD_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | ODD_TEXT,
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["keys", "kty", "crv", "n"]), inner)
    ),
    max_leaves=6,
)
PARAMETERS = [
    *("grant_type", "code", "code_verifier", "redirect_uri", "resource", "scope", "refresh_token", "token"),
    *("client_id", "client_secret", "client_assertion", "response_type", "state", "nonce", "prompt"),
    *("max_age", "code_challenge", "id_token_hint", "login_hint", "cursor"),
]
MEMBERS = [
    *("redirect_uris", "client_name", "grant_types", "response_types", "jwks"),
    *("token_endpoint_auth_method", "id_token_signed_response_alg"),
]


@pytest.fixture(scope="module")
def weir(deploy_for_module, new_database):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(authentication, "FAILURES_PER_ADDRESS", Limit(10**6, 60))
        return deploy_for_module(database=new_database()).start()


@pytest.mark.parametrize(
    ("body", "headers", "expected"),
    [
        (b"client_id={id}", FORM, (400, "invalid_request")),
        (b"client_id={id}&grant_type=password", FORM, (400, "unsupported_grant_type")),
        (b"client_id={id}&grant_type=refresh_token", FORM, (400, "invalid_request")),
        (
            b"client_id={id}&client_id={id}&grant_type=refresh_token&refresh_token=x",
            FORM,
            (400, "invalid_request"),
        ),
        (b"client_id={id}&grant_type=%ff", FORM, (400, "invalid_request")),
        (b"client_id=a%00b&grant_type=refresh_token", FORM, (400, "invalid_request")),
        (b"a=b&" * 200, FORM, (400, "invalid_request")),
        (b"a=" + b"x" * 70_000, FORM, (413, "invalid_request")),
        (
            b'{"grant_type": "client_credentials"}',
            {"Content-Type": "application/json"},
            (400, "invalid_request"),
        ),
        (b"grant_type=client_credentials", FORM | {"Authorization": "Basic !!!"}, (401, "invalid_client")),
        (
            b"grant_type=client_credentials",
            FORM | {"Authorization": "Basic AAA6/w=="},
            (401, "invalid_client"),
        ),
        (
            b"grant_type=client_credentials",
            FORM | {"Authorization": "Basic YQA6Yg=="},
            (401, "invalid_client"),
        ),
    ],
    ids=range(12),
)
def test_malformed_token_request_gets_the_rfcs_error(weir, body, headers, expected):
    body = body.replace(b"{id}", weir.client_id.encode())
    assert error_of(weir.http.post("/token", content=body, headers=headers)) == expected


def test_body_without_a_declared_length_is_limited_too(weir):
    assert (
        weir.http.post("/token", content=iter([b"a=" + b"x" * 40_000] * 2), headers=FORM).status_code == 413
    )


def test_credentials_in_the_query_do_not_count(weir):
    machine = weir.add_client("--server=wiki") | {"grant_type": "client_credentials"}
    assert weir.http.get("/token", params=machine).status_code == 405
    assert (
        weir.http.post("/token", params=machine, data={"grant_type": "client_credentials"}).status_code == 401
    )


@settings(max_examples=60)
@given(changes=st.dictionaries(st.sampled_from(PARAMETERS), ODD_TEXT, min_size=1, max_size=3))
def test_no_parameter_causes_a_server_error(weir, changes):
    flow = weir.flow()
    flow.parameters |= changes
    assert flow.start().status_code < 500
    assert weir.http.get("/revocations", params={"nonce": "n"} | changes).status_code < 500
    valid = {"client_id": weir.client_id, "token": "t", "code": "c", "refresh_token": "r"}
    for path, grant_type in [("/token", "authorization_code"), ("/token", "refresh_token"), ("/revoke", "")]:
        response = weir.http.post(path, data=valid | {"grant_type": grant_type} | changes)
        assert response.status_code == 200 or (response.status_code < 500 and response.json()["error"])


@settings(max_examples=80)
@given(changes=st.dictionaries(st.sampled_from(MEMBERS), ODD_JSON, min_size=1, max_size=2), key=st.booleans())
def test_no_metadata_causes_a_server_error(weir, changes, key):
    metadata = {
        "redirect_uris": ["https://app.example/cb"],
        "token_endpoint_auth_method": "private_key_jwt" if key else None,
    }
    response = weir.http.post(
        "/register", content=json.dumps(metadata | changes), headers={"Content-Type": "application/json"}
    )
    assert response.status_code in (201, 400)
