"""Put the campaign's valid calls to the engine that the gateway uses, under the drafted policy."""

import re
from collections.abc import Iterator, Sequence

from mcpweir_core.tokens.access_tokens import Caller
from mcpweir_fuzz.model import Model
from mcpweir_fuzz.operations import Operation
from mcpweir_fuzz.results.record import Record
from mcpweir_fuzz.shielding.for_input import InputShields
from mcpweir_fuzz.shielding.journal import Accepted, Journal, Scene
from mcpweir_fuzz.shielding.kinds import Kind
from mcpweir_fuzz.shielding.naming import Names
from mcpweir_fuzz.slots import OMITTED, Slot, value_at
from mcpweir_fuzz.steps import OWNER, Ref
from mcpweir_policies import patterns
from mcpweir_policies.decisions import Decision, Target
from mcpweir_policies.engine import Policy
from mcpweir_policies.policy_file import PolicyFile
from mcpweir_policies.standalone import ANY_SERVER, PolicyEngine

# The gateway takes no lone surrogate, and where a condition reads the arguments, none of these.
_BEYOND_CEL = re.compile(r"\\x00|[0-9]{19}")


class Admitting:
    def __init__(
        self,
        model: Model,
        operations: Sequence[Operation],
        journal: Journal,
        names: Names,
        inputs: InputShields,
    ) -> None:
        self._model, self._journal, self._names = model, journal, names
        self._server = "server" if names.server == ANY_SERVER else names.server
        self._tools = [each.listed_whole for each in operations if each.is_tool]
        self.valid_calls = [each for each in journal.accepted.values() if self._is_valid(each, inputs)]

    def refusals(self, file: PolicyFile, owned: Sequence[Kind]) -> Iterator[tuple[Operation, Decision]]:
        """Each valid call that would be refused, unless a rule denies its tool on purpose."""
        engine = PolicyEngine(Policy(file), {ANY_SERVER: self._tools})
        denials = {each.id for each in file.rules if each.effect == "deny"}
        for step, sent in self.valid_calls:
            operation = self._model.profiles[step.tool].operation
            if named := self._named(operation, sent):
                kind, name, arguments = named
                _, verdict = engine.judge(_user(OWNER), Target(self._server, kind, name), arguments)
                if not (verdict.decision.allowed or verdict.decision.rule in denials):
                    yield operation, verdict.decision
        # Sequences that differ only in their values would show the same.
        scenes = {_outline(each): each for each in self._journal.scenes if owned and not each.has_race}
        for scene in scenes.values():
            engine.reset()
            yield from self._replay(engine, scene, owned)

    def _replay(
        self, engine: PolicyEngine, scene: Scene, owned: Sequence[Kind]
    ) -> Iterator[tuple[Operation, Decision]]:
        """Owners come from earlier results, so these go through the engine as well."""
        ended: set[int] = set()
        unowned: set[int] = set()  # the steps whose objects would never have been made
        for record in scene.records:
            step, named = record.step, self._named(record.operation, record.sent)
            if not (named and step.who >= OWNER and record.outcome.result):
                continue
            kind, name, arguments = named
            decision = engine.decide(_user(step.who), self._server, name, arguments, kind=kind)
            is_fair = self._uses_own_handles(record, scene, owned) and not step.needs & (ended | unowned)
            if decision.allowed:
                if not (record.outcome.is_question or self._model.profiles[step.tool].is_read):
                    engine.screen(
                        _user(step.who), self._server, name, arguments, record.outcome.result, kind=kind
                    )
            elif (
                decision.rule in {each.name for each in owned} and is_fair and record.worked and not step.odd
            ):
                yield record.operation, decision
            if not decision.allowed or step.odd:
                unowned.add(step.id)
            if self._model.profiles[step.tool].ends and record.worked:
                # Its handle may be that of a later object too, and its children go with it.
                ended |= step.needs | {each.step.id for each in scene.records if each.step.needs & step.needs}

    def _uses_own_handles(self, record: Record, scene: Scene, owned: Sequence[Kind]) -> bool:
        slots = [slot for kind in owned for operation, slot in kind.slots if operation is record.operation]
        if any(
            type(value_at(record.step.arguments, slot.path)) not in (Ref, type(OMITTED)) for slot in slots
        ):
            return False
        makers = [scene.run.by_id.get(ref.about or ref.step) for ref in record.step.refs]
        is_own = all(each and each.step.who == record.step.who and each.outcome.result for each in makers)
        return is_own and not any(ref.change == "unknown" for ref in record.step.refs)

    def _is_valid(self, call: Accepted, inputs: InputShields) -> bool:
        """It fits the tool's schema, and has nothing unusual in an argument that was shown to do harm."""
        operation = self._model.profiles[call.step.tool].operation
        if not (operation.admits(call.sent) and _is_declared(operation.root, call.sent)):
            return False
        slots = inputs.constrained.get(call.step.tool, ())
        sent, has_actions = ascii(call.sent), operation.name != operation.tool
        is_carried = "\\ud8" not in sent and not (has_actions and _BEYOND_CEL.search(sent))
        return is_carried and all(
            inputs.is_ordinary(call.step, slot) or inputs.is_harmless(slot, value_at(call.sent, slot.path))
            for slot in slots
        )

    def _named(
        self, operation: Operation, sent: object
    ) -> tuple[patterns.Kind, str, dict[str, object]] | None:
        if not ((named := self._names.of(operation)) and isinstance(sent, dict)):
            return None
        params = operation.params(sent)
        return (named[0], params["uri"], {}) if named[0] == "resources" else (named[0], params["name"], sent)


def _outline(scene: Scene) -> tuple[object, ...]:
    return tuple(dict.fromkeys((each.step.tool, each.step.who, each.failed) for each in scene.records))


def _is_declared(slot: Slot, value: object) -> bool:
    if isinstance(value, list):
        return all(_is_declared(child, item) for child in slot.children[:1] for item in value)
    declared = slot.schema.get("properties")
    if not (isinstance(value, dict) and isinstance(declared, dict) and declared):
        return True
    return value.keys() <= declared.keys() and all(
        _is_declared(each, value.get(each.key)) for each in slot.children
    )


def _user(who: int) -> Caller:
    return Caller(f"user:{who}", "person", str(who))
