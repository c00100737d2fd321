"""From the findings of a campaign to a policy that closes them."""

from collections.abc import Sequence

from mcpweir_core.errors import OperatorError
from mcpweir_fuzz.lab import Lab
from mcpweir_fuzz.operations import Operation
from mcpweir_fuzz.proofs import Case
from mcpweir_fuzz.shielding.admitting import Admitting
from mcpweir_fuzz.shielding.draft import Draft, Remark
from mcpweir_fuzz.shielding.for_handles import HandleShields
from mcpweir_fuzz.shielding.for_input import InputShields
from mcpweir_fuzz.shielding.journal import Journal
from mcpweir_fuzz.shielding.kinds import Kind
from mcpweir_fuzz.shielding.naming import Names
from mcpweir_policies.policy_file import PolicyFile

_BUILT_IN = {
    "request-state-forgeable": "It seals each requestState.",
    "request-state-cross-user": "It binds each requestState to its caller.",
    "cache-scope-leak": "It marks every result as private.",
    "token-audience": "It checks each token itself.",
    "token-after-revocation": "It checks each token itself.",
}
_OF_INPUT = ("state-poisoned", "state-unbounded", "state-lost-write", "unhandled-error", "crash", "hang")


async def drafted(
    lab: Lab, operations: Sequence[Operation], journal: Journal, server: str, seconds: float
) -> tuple[Draft, int]:
    """And the number of valid calls that it admits. `seconds` is the time for further calls."""
    draft, names = Draft(), Names(server)
    races: list[Case] = []
    of_input: list[Case] = []
    of_handles: list[Case] = []
    for case in lab.cases.values():
        check = case.check.rule.id
        if check in _BUILT_IN or "nobody" in case.proof.cause[1:]:
            draft.built_in.append(Remark(case, _BUILT_IN.get(check, "It refuses a caller with no token.")))
        elif check in _OF_INPUT:
            is_race = any(each.concurrent for each in case.experiment.steps)
            (races if is_race else of_input).append(case)
        elif check.startswith("handle-") or check == "state-leak":
            of_handles.append(case)
        else:
            draft.open.append(Remark(case, "Only a change to the server can."))

    _allow(draft, names, lab, operations)
    handles = HandleShields(lab, operations, journal, names, draft)
    await handles.add(of_handles, may_call=seconds > 0)
    inputs = InputShields(lab, journal, names, draft)
    await inputs.add(of_input, seconds)
    admitting = Admitting(lab.model, operations, journal, names, inputs)
    _keep_valid_calls(draft, admitting, handles)
    _take_turns(draft, names, lab, operations, races, handles.owned)
    return draft, len(admitting.valid_calls)


def _allow(draft: Draft, names: Names, lab: Lab, operations: Sequence[Operation]) -> None:
    reached = {each.operation.tool for each in lab.model.reached}
    groups = (
        ("allow-tested", True, "Anyone whom the server's config admits. Add a `when` to narrow that."),
        ("allow-untested", False, "The campaign got no call of these through, so nothing is known of them."),
    )
    for name, is_reached, comment in groups:
        patterns = names.patterns(each for each in operations if (each.tool in reached) == is_reached)
        if is_reached and "resources/read" in reached:
            samples = {str(each.sample) for each in lab.model.handles if "://" in str(each.sample)}
            schemes = sorted({each.partition("://")[0] for each in samples})
            links = [f"{names.server}/{each}://*" for each in schemes if each.isalnum() and each.isascii()]
            patterns |= (
                {"resources": [*dict.fromkeys([*patterns.get("resources", ()), *links])]} if links else {}
            )
        if patterns:
            draft.add("rules", {"id": name, **patterns, "effect": "allow"}, comment)
    for operation in operations:
        if operation.method in ("tools/call", "prompts/get") and not names.of(operation):
            draft.notes.append(f"Not allowed, since no pattern names just this: {operation.tool}")


def _keep_valid_calls(draft: Draft, admitting: Admitting, handles: HandleShields) -> None:
    """A shield that refuses a valid call is taken out, and its findings are named as open."""
    while True:
        file = PolicyFile.model_validate(draft.data)
        denied = {each.id for each in file.rules if each.effect == "deny"}
        denied_tools = {
            text.partition("/")[2] for each in file.rules if each.id in denied for text in each.tools or ()
        }
        refusals = (
            each
            for each in admitting.refusals(file, handles.owned)
            if each[1].rule not in denied and (each[1].rule or each[0].tool not in denied_tools)
        )
        operation, decision = next(refusals, (None, None))
        if not (operation and decision):
            return
        blamed = [each for each in draft.entries if each.keys["id"] == decision.rule]
        blamed = blamed or [
            each for each in draft.entries if each.section != "rules" and operation.tool in str(each.keys)
        ]
        if not blamed:
            raise OperatorError(
                f"No policy would admit a valid call of {operation.tool!a}: {decision.reason}"
            )
        why = f"The shield for it refused a valid call of {operation.tool}, so it was left out."
        draft.withdraw(blamed[0], why)
        draft.notes += (
            []
            if blamed[0].closes
            else [f"The shield `{blamed[0].keys['id']}` refused a valid call, so it was left out."]
        )


def _take_turns(
    draft: Draft,
    names: Names,
    lab: Lab,
    operations: Sequence[Operation],
    races: list[Case],
    owned: Sequence[Kind],
) -> None:
    passing = [kind for kind in owned if kind.may_come_again and _is_released(draft, kind)]
    if races:
        comment = "Any two writes may share a store, so all take turns. Reads wait only for writes."
        concerned = list(operations)
    else:
        comment = "A deleted handle can pass to another user, which must not happen in the middle of a call."
        involved = {each.name for kind in passing for each, _ in kind.slots}
        involved |= {each.maker for kind in passing for each in kind.sources}
        listed = str([each.keys.get("listed_by") for each in draft.of("handles")])
        concerned = [
            each for each in operations if each.name in involved or (passing and f"/{each.tool}'" in listed)
        ]
    reads = {each.name for each in lab.model.profiles.values() if each.is_read}
    writes = names.patterns(each for each in concerned if each.name not in reads).get("tools", [])
    others = [each for each in names.patterns(concerned).get("tools", ()) if each not in writes]
    if writes:
        keys = {"id": "one-write", "tools": writes} | ({"reads": others} if others else {})
        draft.add("one_at_a_time", keys, comment).closes += races
    else:
        draft.open += [Remark(each, "No tool that writes can be named.") for each in races]


def _is_released(draft: Draft, kind: Kind) -> bool:
    return any(each.keys["id"] == kind.name and "released_by" in each.keys for each in draft.of("handles"))
