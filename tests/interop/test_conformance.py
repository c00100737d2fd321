"""The official suite must not be able to tell the gateway from the server behind it."""

import pytest

from tests.support.conformance import required_scenarios, run_scenarios
from tests.support.reference import create_app
from tests.support.servers import serving


@pytest.fixture(scope="module")
def direct(tmp_path_factory):
    with serving(create_app()) as port:
        return {
            revision: run_scenarios(
                f"http://127.0.0.1:{port}/mcp", revision, tmp_path_factory.mktemp("direct")
            )
            for revision in ("2026-07-28", "2025-11-25")
        }


@pytest.mark.parametrize(
    ("revision", "era"), [("2026-07-28", "both"), ("2025-11-25", "both"), ("2025-11-25", "modern")]
)
def test_required_scenarios_give_the_same_results(deploy, direct, tmp_path, revision, era):
    def signed_in(application):  # the suite cannot send a token
        async def app(scope, receive, send):
            headers = (
                [*scope.get("headers", ()), *authorization] if "/mcp/" in scope.get("path", "") else None
            )
            await application(scope | {"headers": headers} if headers else scope, receive, send)

        return app

    with serving(create_app(era)) as port:
        authorization = []
        weir = deploy(servers={"reference": {"upstream": f"http://127.0.0.1:{port}/mcp"}}).start(signed_in)
        authorization.append((b"authorization", f"Bearer {weir.gateway_token('reference')}".encode()))
        through = run_scenarios(f"{weir.url}/mcp/reference", revision, tmp_path)
        weir.stop()

    scenarios = required_scenarios(revision) + [
        name for name in direct[revision] if name.startswith("tasks-")
    ]
    assert len(scenarios) >= 30
    if era == "modern":  # this server then answers in JSON, and the suite notes that it saw no stream
        assert through["server-sse-multiple-streams"].pop("server-sse-streams-functional") == "INFO"
        through["server-sse-multiple-streams"]["server-sse-streams-functional"] = "SUCCESS"
    assert [name for name in scenarios if "FAILURE" in direct[revision][name].values()] == []
    assert {name: through[name] for name in scenarios} == {name: direct[revision][name] for name in scenarios}
