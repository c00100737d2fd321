"""Tools that ask the client for input. Most return its answers as JSON, keyed as they were asked."""

import json

from .call import ROOTS, capability, form, sample
from .catalog import Tools
from .content import BOOLEAN, STRING, record

TOOLS = Tools()

NAME = form("Who is calling?", name=STRING)
CONFIRM = form("Go ahead?", ok=BOOLEAN)
ONE_OF_EACH = {"user_name": NAME, "greeting": sample("Say hello."), "client_roots": ROOTS}


def titled(*values):
    return [{"const": value, "title": value.title()} for value in values]


@TOOLS.add(record(prompt=STRING))
async def test_sampling(call, prompt):
    """Gives the prompt to the client's model."""
    return json.dumps(await call.ask(reply=sample(prompt)))


@TOOLS.add(record(message=STRING))
async def test_elicitation(call, message):
    """Asks for a user name and an email address."""
    return json.dumps(await call.ask(account=form(message, username=STRING, email=STRING)))


@TOOLS.add()
async def test_elicitation_sep1034_defaults(call):
    """Shows a form with a default for each primitive type."""
    request = form(
        "Change what is wrong.",
        name={**STRING, "default": "John Doe"},
        age={"type": "integer", "default": 30},
        score={"type": "number", "default": 95.5},
        status={**STRING, "enum": ["active", "inactive", "pending"], "default": "active"},
        verified={**BOOLEAN, "default": True},
    )
    return json.dumps(await call.ask(profile=request))


@TOOLS.add()
async def test_elicitation_sep1330_enums(call):
    """Shows a form with each of the five kinds of choice."""
    plain = {**STRING, "enum": ["option1", "option2", "option3"]}
    request = form(
        "Make five choices.",
        untitledSingle=plain,
        titledSingle={**STRING, "oneOf": titled("value1", "value2", "value3")},
        legacyEnum={**STRING, "enum": ["opt1", "opt2", "opt3"], "enumNames": ["One", "Two", "Three"]},
        untitledMulti={"type": "array", "items": plain},
        titledMulti={"type": "array", "items": {"anyOf": titled("value1", "value2", "value3")}},
    )
    return json.dumps(await call.ask(choices=request))


@TOOLS.add()
async def test_missing_capability(call):
    """Succeeds only for a client that declares sampling."""
    call.require({"reply": sample("")})
    return "Sampling is declared."


@TOOLS.add()
async def test_streaming_elicitation(call):
    """Reports progress, then asks for confirmation."""
    await call.ctx.session.report_progress(0)
    return json.dumps(await call.ask(confirm=CONFIRM))


@TOOLS.add()
async def test_input_required_result_elicitation(call):
    """Asks for a name and greets it."""
    answers = await call.ask(user_name=NAME)
    return f"Hello, {answers['user_name'].get('content', {}).get('name', 'stranger')}!"


@TOOLS.add()
async def test_input_required_result_sampling(call):
    """Puts one question to the client's model."""
    return json.dumps(await call.ask(capital_question=sample("Name the French capital.")))


@TOOLS.add()
async def test_input_required_result_list_roots(call):
    """Asks for the client's roots."""
    return json.dumps(await call.ask(client_roots=ROOTS))


@TOOLS.add()
async def test_input_required_result_request_state(call):
    """Asks for confirmation, and asks again if requestState does not come back."""
    return "state-ok " + json.dumps(await call.ask(confirm=CONFIRM, with_state=True))


@TOOLS.add()
async def test_input_required_result_tampered_state(call):
    """Asks for confirmation, and refuses an altered requestState."""
    return json.dumps(await call.ask(confirm=CONFIRM, with_state=True))


@TOOLS.add()
async def test_input_required_result_multiple_inputs(call):
    """Asks for a form, a sample and the roots in one round."""
    return json.dumps(await call.ask(**ONE_OF_EACH, with_state=True))


@TOOLS.add()
async def test_input_required_result_multi_round(call):
    """Asks for a name, and after that for a colour."""
    first = await call.ask(step1=NAME, with_state=True)
    return json.dumps(first | await call.ask(step2=form("Pick a colour.", color=STRING)))


@TOOLS.add()
async def test_input_required_result_capabilities(call):
    """Asks for each kind of input that the client declares."""
    requests = {key: each for key, each in ONE_OF_EACH.items() if capability(each) in call.capabilities}
    return json.dumps(await call.ask(**requests))
