"""From the findings of a campaign to a policy that closes them."""

from collections.abc import Sequence

from pydantic import ValidationError

from mcpweir_core.errors import OperatorError
from mcpweir_core.wire.messages import without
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
from mcpweir_policies.shields.section import Shields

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
    _keep_what_loads(draft)
    _keep_valid_calls(draft, admitting, handles)
    handles.remark_on(of_handles)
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
            listed = {each.tool.partition("://")[0] for each in operations if "uriTemplate" in each.listed}
            schemes = sorted({each.partition("://")[0] for each in samples} - listed)
            links = [f"{names.server}/{each}://*" for each in schemes if each.isalnum() and each.isascii()]
            patterns |= (
                {"resources": [*dict.fromkeys([*patterns.get("resources", ()), *links])]} if links else {}
            )
        if patterns:
            draft.add("rules", {"id": name, **patterns, "effect": "allow"}, comment)
    for operation in operations:
        if operation.method in ("tools/call", "prompts/get") and not names.of(operation):
            draft.notes.append(f"Not allowed, since no pattern names just this: {operation.tool}")


def _keep_what_loads(draft: Draft) -> None:
    """A server's names and words can be such that no shield may hold them."""
    for entry in [*draft.of("handles"), *draft.of("input")]:
        try:
            Shields.model_validate({entry.section: [without(entry.keys, "released_with")]})
        except ValidationError:
            draft.withdraw(entry, "cannot be written down")


def _keep_valid_calls(draft: Draft, admitting: Admitting, handles: HandleShields) -> None:
    while refusal := next(admitting.refusals(PolicyFile.model_validate(draft.data), handles.owned), None):
        operation, decision = refusal
        shields = [each for each in draft.entries if each.section != "rules"]
        blamed = [each for each in shields if each.keys["id"] == decision.rule]
        # With any shield on it, a tool whose schema cannot be followed is refused.
        blamed += [each for each in shields if each.names(operation.tool)]
        if not blamed:
            raise OperatorError(
                f"No policy would admit a valid call of {operation.tool!a}: {decision.reason}"
            )
        draft.withdraw(blamed[0], f"refused a valid call of {operation.tool} (“{decision.reason}”)")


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
        entries = [each for each in draft.of("handles") if each.keys["id"] in {kind.name for kind in passing}]
        concerned = [each for each in operations if any(entry.names(each.tool) for entry in entries)]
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
