import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from mcpweir.demo.browser import Browser, Page
from tests.gateway.conftest import only
from tests.support.deployment import PASSWORD, claims_of
from tests.support.raw_client import FORM, LINK, RawClient, text_of
from tests.support.recording import Events, recording, result
from tests.support.servers import eventually, serving

POLICY = """
version: 1
rules:
  - {id: staff, tools: ["*/*"], resources: ["*/*"], effect: allow,
     when: '"staff" in user.groups || client.id.startsWith("app-")'}
  - {id: confirm, tools: ["*/echo"], resources: ["*/*"], effect: ask, reason: It may change something.}
  - {id: large, tools: ["*/refund"], when: args.amount > 100, effect: ask, approvers: [group:finance]}
  - {id: huge, tools: ["*/refund"], when: args.amount > 5000, effect: ask, approvers: [group:board]}
  - {id: never, tools: ["*/refund"], when: args.amount > 9000, effect: deny}
"""
YES = {"action": "accept", "content": {"approve": True}}


def link_in(answer):
    assert answer["isError"]
    return re.search(r"http://\S+", text_of(answer))[0]


def retry(client, asked, answer=YES, name="echo", **arguments):
    answers = dict.fromkeys(asked.get("inputRequests", ()), answer)
    params = {
        "name": name,
        "arguments": arguments,
        "requestState": asked["requestState"],
        "inputResponses": answers,
    }
    message = client.request("tools/call", **params)
    return message.get("result") or message["error"]


def decide(browser, link, decision="approve"):
    return Page(browser.submit(browser.get(link), decision=decision)).heading


@pytest.fixture(scope="module")
def weir(deploy_for_module, recorders):
    servers = {era: {"upstream": recorder.url} for era, recorder in recorders.items()}
    weir = deploy_for_module(servers=servers, policy=POLICY).start()
    weir.browser = weir.browser_of(weir.add_user("staff", "finance"))
    weir.colleague = weir.browser_of(weir.add_user("finance"))
    weir.staff_token = lambda server: weir.flow(resource=f"{weir.url}/mcp/{server}").tokens()["access_token"]
    return weir


@pytest.fixture(autouse=True)
def nothing_waits(weir):
    yield
    for waiting in weir.command("approvals", "list", "--format", "json"):
        weir.command("approvals", "deny", waiting["id"])
    with weir.store() as store, store.database.transaction() as connection:
        connection.exec_driver_sql("DELETE FROM approvals")


def test_caller_confirms_in_a_form(connect, upstream):
    client, questions = connect(FORM), []

    def answer(question):
        assert upstream.received == []
        questions.append(question["params"]["message"])
        return YES

    assert client.call("echo", answer, text="a\u202eb")["content"] == []
    assert questions == [
        f'Approve {upstream.era}/echo? It may change something.\n\n{{\n  "text": "a\\u202eb"\n}}'
    ]
    assert upstream.calls[0].keys() <= {"name", "arguments", "_meta"}
    for no in ({"action": "decline"}, {"action": "cancel"}, YES | {"content": {"approve": False}}, {"x": 1}):
        assert "did not approve" in text_of(client.call("echo", lambda _, no=no: no))
    assert "contents" not in client.request("resources/read", lambda _: {"action": "decline"}, uri="a://b")
    assert len(upstream.received) == 1


@only("modern", "modern")
def test_form_approval_is_for_one_exact_call_and_one_use(weir, connect, upstream, clock):
    client = connect(FORM)
    asked, declined, late = (client.call("echo", a=1, b=2) for _ in range(3))
    assert retry(client, asked, a=1, b=3)["code"] == -32602
    assert retry(client, asked, name="refund", amount=500)["code"] == -32602
    assert retry(client, declined, {"action": "decline"}, a=1, b=2)["isError"]
    assert "has been used" in text_of(retry(client, declined, a=1, b=2))
    unasked = client.request(
        "tools/call", name="echo", inputResponses=dict.fromkeys(asked["inputRequests"], YES)
    )
    assert (unasked["result"]["resultType"], upstream.received) == ("input_required", [])
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda _: retry(client, asked, b=2, a=1), range(8)))
    assert (sum("isError" not in answer for answer in answers), len(upstream.received)) == (1, 1)
    clock.shift(601)
    assert "expired" in retry(connect(FORM), late, a=1, b=2)["message"]


def test_person_is_asked_once_although_the_server_asks_in_turn(connect, upstream):
    question = {"method": "elicitation/create", "params": {"message": "Which?", "requestedSchema": {}}}

    def ask_then_finish(request):
        if "inputResponses" in request["params"]:
            return result(content=[], got=request["params"]["inputResponses"])(request)
        return result(resultType="input_required", inputRequests={"q": question})(request)

    upstream.answer = (
        ask_then_finish
        if upstream.era == "modern"
        else Events(question | {"id": 1}, {"result": {"content": []}})
    )
    questions = []
    answer = connect(FORM).call("echo", lambda asked: questions.append(asked["params"]["message"][:7]) or YES)
    assert (questions, answer["content"], answer.get("got", {"q": YES})) == (
        ["Approve", "Which?"],
        [],
        {"q": YES},
    )


@only("modern", "modern")
def test_servers_round_cannot_be_replayed_as_a_second_call(connect, upstream):
    client, upstream.answer = connect(FORM), result(resultType="input_required", requestState="s")
    between = retry(client, client.call("echo"))
    upstream.answer = None
    assert retry(client, between)["content"] == []
    assert (retry(client, between)["isError"], len(upstream.received)) == (True, 2)


@only("modern", "modern")
def test_approval_carries_no_answers_and_a_further_round_needs_them(connect, upstream):
    client = connect(FORM)
    upstream.answer = result(resultType="input_required", inputRequests={"q": {"method": "roots/list"}})
    asked = client.call("echo")
    between = retry(client, asked | {"inputRequests": [*asked["inputRequests"], "q"]})
    assert "inputResponses" not in upstream.calls[0]
    again = retry(client, between | {"inputRequests": []})
    assert (again["inputRequests"].keys(), len(upstream.received)) == (asked["inputRequests"].keys(), 1)


def test_second_person_approves_on_the_page_and_the_identical_call_passes_once(weir, connect, upstream):
    client = connect(FORM)
    link = link_in(client.call("refund", lambda _: YES, amount=500, note="<b>"))
    assert link == link_in(client.call("refund", note="<b>", amount=500))
    stranger = Browser()
    assert "amount" not in stranger.get(link).text
    refused = stranger.submit(stranger.get(link), username=weir.add_user("staff"), password=PASSWORD)
    assert refused.status_code == 404
    own = weir.browser.get(link)
    assert ("waits for somebody else" in Page(own).heading, "<form" in own.text) == (True, False)
    page = weir.colleague.get(link)
    assert (
        "&lt;b&gt;" in page.text,
        link.removeprefix(weir.url) in weir.colleague.get(f"{weir.url}/approvals").text,
    ) == (True, True)
    assert weir.browser.submit(page, decision="approve").status_code == 403  # another browser's form
    assert (decide(weir.colleague, link), upstream.received) == ("You approved the call", [])

    assert link_in(client.call("refund", amount=501, note="<b>")) != link
    assert client.call("refund", amount=500, note="<b>")["content"] == []
    assert link_in(client.call("refund", amount=500, note="<b>")) != link
    assert len(upstream.received) == 1
    forwarded = [record for record in weir.records("call") if record.get("forwarded")][-1]
    assert (forwarded["approval"], forwarded["rules"]) == (link.rpartition("/")[2], ["large"])


@only(server="modern")
def test_opening_a_link_approves_nothing(weir, connect, upstream, monkeypatch):
    monkeypatch.setattr("mcpweir_gateway.asking._ROUND_SECONDS", 0)
    client, links = connect(LINK), []
    opened = client.call(
        "refund", lambda asked: links.append(asked["params"]["url"]) or {"action": "accept"}, amount=500
    )
    assert ([link_in(opened)], upstream.received) == (links, [])

    def have_it(decision):
        return lambda asked: decide(weir.colleague, asked["params"]["url"], decision) and {"action": "accept"}

    assert "denied by user-" in text_of(client.call("refund", have_it("deny"), amount=500))
    assert (client.call("refund", have_it("approve"), amount=500)["content"], len(upstream.received)) == (
        [],
        1,
    )


@only("modern", "modern")
def test_each_rule_needs_its_own_approver_and_deny_still_wins(weir, client, upstream):
    link = link_in(client.call("refund", amount=6000))
    decide(weir.colleague, link)
    assert "from group:board." in text_of(client.call("refund", amount=6000))
    decide(weir.browser_of(weir.add_user("board")), link)
    assert client.call("refund", amount=6000)["content"] == []
    assert "rule 'never'" in text_of(client.call("refund", amount=9500))


@only(server="modern")
def test_no_agent_approves_itself(weir, connect, upstream):
    machine = connect(FORM, weir.gateway_token("modern", groups=["staff"]))
    link = link_in(machine.call("echo", lambda _: YES))
    assert weir.colleague.get(link).status_code == 404  # they could not call it themselves
    decide(weir.browser, link)
    assert (machine.call("echo")["content"], len(upstream.received)) == ([], 1)


@only("modern", "modern")
def test_operator_sees_exact_arguments_and_decides(weir, client, upstream):
    client.call("refund", note="\x1b[2J")
    (waiting,) = weir.command("approvals", "list", "--format", "json")
    assert (waiting["tool"], waiting["arguments"]) == ("refund", {"amount": 1000, "note": "\x1b[2J"})
    assert "\\u001b[2J" in weir.command("approvals", "list")
    weir.command("approvals", "approve", waiting["id"])
    weir.command("approvals", "deny", waiting["id"])
    assert ("denied by operator:" in text_of(client.call("refund", note="\x1b[2J")), upstream.received) == (
        True,
        [],
    )


@only("modern", "modern")
@pytest.mark.parametrize(
    ("option", "claim"), [("--grant", "grant_id"), ("--client", "client_id"), ("--server", "aud")]
)
def test_revocation_ends_an_unused_approval(weir, client, connect, upstream, option, claim):
    decide(weir.colleague, link_in(client.call("refund", amount=500)))
    weir.command("revoke", option, claims_of(client.token)[claim])
    assert (connect().call("refund", amount=500)["isError"], upstream.received) == (True, [])


@only("modern", "modern")
def test_waiting_approvals_are_bounded(client, monkeypatch):
    monkeypatch.setattr("mcpweir_policies.approvals.MAX_WAITING", 2)
    assert ["limit" in text_of(client.call("echo", number=number)) for number in range(3)] == [
        False,
        False,
        True,
    ]


def test_approval_is_announced_survives_a_restart_and_ends_with_its_policy(deploy, new_database):
    announced = []

    async def hook(scope, receive, send):
        announced.append((dict(scope["headers"])[b"x-key"], json.loads((await receive())["body"])))
        await result()({"id": 0})(scope, receive, send)

    with recording({"refund": {"type": "object"}}) as upstream, serving(hook, lifespan="off") as port:
        approvals = {"webhook": f"http://127.0.0.1:{port}/", "webhook_headers": {"X-Key": "k"}}
        weir = deploy(
            servers={"shop": {"upstream": upstream.url}},
            policy=POLICY,
            approvals=approvals,
            database=new_database(),
        ).start()
        client = RawClient(f"{weir.url}/mcp/shop", weir.gateway_token("shop", groups=["staff"]))
        links = [link_in(client.call("refund", amount=amount)) for amount in (777, 888)]
        eventually(lambda: len(announced) == 2)
        assert {(key, event["url"]) for key, event in announced} == {(b"k", link) for link in links}
        assert all("amount" not in str(event) for _, event in announced)
        weir.restart()
        for waiting in weir.command("approvals", "list", "--format", "json"):
            weir.command("approvals", "approve", waiting["id"])
        weir.restart()
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda _: client.call("refund", amount=777), range(8)))
        weir.change_policy(POLICY.replace("9000", "9001"))
        eventually(lambda: weir.command("approvals", "list", "--format", "json") == [])
        with ThreadPoolExecutor(8) as pool:
            (link,) = set(pool.map(lambda _: link_in(client.call("refund", amount=888)), range(8)))
        assert link not in links
        assert [call["arguments"] for call in upstream.calls] == [{"amount": 777}]
        weir.stop()
