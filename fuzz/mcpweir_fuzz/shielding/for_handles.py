"""Shields for the findings in which one user reaches another's objects."""

from collections.abc import Sequence

from mcpweir_core.wire.messages import Json
from mcpweir_fuzz.lab import Lab
from mcpweir_fuzz.model import Profile
from mcpweir_fuzz.operations import Operation
from mcpweir_fuzz.proofs import Case
from mcpweir_fuzz.shielding import listings
from mcpweir_fuzz.shielding.draft import Draft, Entry, Remark
from mcpweir_fuzz.shielding.journal import Journal
from mcpweir_fuzz.shielding.kinds import Kind, kinds_of
from mcpweir_fuzz.shielding.naming import Names, identifier
from mcpweir_fuzz.shielding.ownership import Ownership, UnownableError
from mcpweir_fuzz.shielding.trials import starts_anew

# The server goes on making such handles. With an owner, they give nobody else access.
_ONLY_DEFUSED = {
    "handle-predictable": "The handles stay predictable, but under `{}` a guess gives no access.",
    "handle-reused": "The server still reuses handles, but under `{}` only their new owner has access.",
}


class HandleShields:
    def __init__(
        self, lab: Lab, operations: Sequence[Operation], journal: Journal, names: Names, draft: Draft
    ) -> None:
        self._lab = lab
        self._model, self._journal, self._names, self._draft = lab.model, journal, names, draft
        self._knows_no_users = not lab.identities.users
        self._ownership = Ownership(lab.model, journal, names)
        self._keys: dict[Kind, Json] = {}
        self._why_not: dict[Kind, str] = {}
        self._entries: dict[Kind, Entry] = {}
        self._for_listings: dict[str, Entry | None] = {}
        self.kinds = kinds_of(lab.model, operations)
        reissuers = {key[1] for key in lab.cases if key[0] == "handle-reused"}
        for kind in self.kinds:
            kind.is_reused = any(each.maker in reissuers for each in kind.sources)
            try:
                self._keys[kind] = self._ownership.entry(kind)
            except UnownableError as error:
                self._why_not[kind] = f"The gateway cannot know the owner, since {error}."

    @property
    def owned(self) -> list[Kind]:
        return [kind for kind, entry in self._entries.items() if entry in self._draft.entries]

    async def add(self, cases: Sequence[Case], *, may_call: bool) -> None:
        if self._knows_no_users:
            self._separate_users()
        for case in (each for each in cases if each.check.rule.id not in _ONLY_DEFUSED):
            self._close(case)
        for kind in self._entries:
            self._tie_to_parent(kind)
            if may_call and await starts_anew(self._lab, kind):
                self._end_with_process(kind)
        for operation in dict.fromkeys(self._ownership.unguardable):
            if any(kind.is_taken_by(operation.name) for kind in self._entries):
                self._deny(operation, "It takes a handle in a place that a shield cannot name.")

    def _end_with_process(self, kind: Kind) -> None:
        if self._lab.target.is_process:
            self._entries[kind].keys["ends_with_process"] = True
        else:
            self._draft.notes.append(
                f"After a restart the server gives out the same {kind.name} handles again. Then run "
                f"`mcpweir handles release --all` for `{kind.name}`, or old owners get the new objects."
            )

    def remark_on(self, cases: Sequence[Case]) -> None:
        """Once it is known which shields stay."""
        for case in (each for each in cases if each.check.rule.id in _ONLY_DEFUSED):
            self._defuse(case)
        notes, checks = self._draft.notes, {each.check.rule.id for each in cases}
        if self.owned and checks >= {"handle-reused", "handle-after-delete"}:
            notes.append(
                "The server both reuses handles and serves deleted objects. Whoever is given a deleted "
                "object's handle may see that object, and no shield can tell."
            )
        if self.owned and not self._knows_no_users:
            notes.append(
                "The shields rely on the server's own checks where those held. If the gateway will call it "
                "with one credential for all users, run the campaign through the gateway instead."
            )
        if self.owned and self._model.shared:
            notes.append(
                f"What {', '.join(sorted(self._model.shared))} shares stays its owner's alone. "
                "See `shared_within`."
            )

    def _separate_users(self) -> None:
        """A campaign with one user can prove no leak, and a server with no users has no way to stop one."""
        for kind in (each for each in self.kinds if each.stands_alone):
            if kind in self._keys:
                self._own(kind)
            else:
                self._draft.notes.append(f"Any user can reach any {kind.name}. {self._why_not[kind]}")
        for profile in self._model.profiles.values() if self._entries else ():
            if profile.name in self._model.shared:
                continue
            if self._shows_others(profile):
                self._filter(profile)
            elif self._may_list(profile):
                self._draft.notes.append(
                    f"{profile.name} never showed an object, so it has no filter. "
                    "If it lists any, every user sees all."
                )

    def _close(self, case: Case) -> None:
        profile = self._model.profiles[case.proof.records[0].step.tool]
        taken = [
            kind for kind in self.kinds if kind.is_taken_by(profile.name) or self._is_claimed(kind, profile)
        ]
        if profile.operation.method.startswith("tasks/"):
            self._draft.built_in.append(Remark(case, "It binds each task to its caller."))
        elif entry := self._shield_for(case.check.rule.id, profile, taken):
            entry.closes.append(case)
        else:
            reasons = (self._why_not[kind] for kind in taken if kind in self._why_not)
            self._draft.open.append(Remark(case, next(reasons, "No handle tells whose object it is.")))

    def _shield_for(self, check: str, profile: Profile, taken: Sequence[Kind]) -> Entry | None:
        is_list = profile.is_read and not profile.needed
        if check == "handle-after-delete":  # which is no reason to deny a tool
            released = [kind for kind in self._ownable(self.kinds) if "released_by" in self._keys[kind]]
            if is_list:
                can_filter = listings.filter_for(self._journal.samples(profile.name), released)
                return self._filter(profile) if can_filter else None
            taken = [kind for kind in taken if kind in released]
        elif (check == "state-leak" and (is_list or not taken or self._shows_others(profile))) or (
            check == "handle-cross-user" and is_list
        ):
            return self._filter(profile)
        kinds = self._ownable(taken)
        if check != "handle-cross-user":  # only that one can be of a child under the wrong parent
            kinds = [kind for kind in kinds if kind.stands_alone] or kinds
        return next(iter([self._own(kind) for kind in kinds]), None)

    def _ownable(self, kinds: Sequence[Kind]) -> list[Kind]:
        return [kind for kind in kinds if kind in self._keys and (kind.stands_alone or self._is_unique(kind))]

    def _defuse(self, case: Case) -> None:
        tools = {each.step.tool for each in case.proof.records}
        kinds = [kind for kind in self._keys if any(each.maker in tools for each in kind.sources)]
        exact = [
            kind
            for kind in kinds
            if any((each.maker, each.place) == case.proof.cause for each in kind.sources)
        ]
        owned = [kind.name for kind in exact or kinds if kind in self.owned]
        text = _ONLY_DEFUSED[case.check.rule.id].format("` and `".join(owned))
        self._draft.open.append(Remark(case, text if owned else "Only the server can make other handles."))

    def _own(self, kind: Kind) -> Entry:
        if kind not in self._entries:
            comment = f"Each {kind.name} belongs to whoever made it."
            if self._knows_no_users:
                comment += " The server knows no users, so all who share its process would share every one."
            comment += (
                " Those that exist already are refused until `mcpweir handles adopt` gives them an owner."
            )
            if kind.is_chosen:
                comment += " Whoever asks for a name that another has is told that it is not available."
            self._entries[kind] = self._draft.add("handles", self._keys[kind], comment)
        return self._entries[kind]

    def _filter(self, profile: Profile) -> Entry | None:
        if profile.name not in self._for_listings:
            self._for_listings[profile.name] = self._new_filter(profile)
        return self._for_listings[profile.name]

    def _new_filter(self, profile: Profile) -> Entry | None:
        selector = self._names.selector(profile.operation)
        if selector is None:  # the gateway filters `resources/list` by the handles in its URIs
            in_uris = [kind for kind in self._keys if any(not each.is_tool for each, _ in kind.slots)]
            return next(iter([self._own(kind) for kind in in_uris]), None)
        parts = listings.filter_for(self._journal.samples(profile.name), self._ownable(self.kinds))
        if not parts:
            return self._deny(
                profile.operation, "It shows everyone's data, in a form that cannot be filtered safely."
            )
        for kind, part in parts.items():
            self._own(kind).keys.setdefault("listed_by", []).append(selector | part)
        return self._own(next(iter(parts)))

    def _deny(self, operation: Operation, why: str) -> Entry | None:
        selector = self._names.selector(operation)
        keys = {"id": identifier("deny", operation.name), **(selector or {}), "effect": "deny"}
        return self._draft.add("rules", keys, why) if selector else None

    def _shows_others(self, profile: Profile) -> bool:
        return listings.shows_others(profile, self._journal.samples(profile.name), self.kinds)

    def _may_list(self, profile: Profile) -> bool:
        is_about_objects = any(
            profile.operation.nouns & each.nouns for kind in self._entries for each in kind.sources
        )
        is_checked = any(kind.is_taken_by(profile.name) for kind in self._entries)
        return profile.operation.is_tool and profile.is_read and is_about_objects and not is_checked

    def _is_claimed(self, kind: Kind, profile: Profile) -> bool:
        return kind.is_chosen and any(each.maker == profile.name for each in kind.sources)

    def _is_unique(self, kind: Kind) -> bool:
        """Not counted anew within each parent, as the lines of an order often are."""
        made = [list(kind.made_in(scene.run)) for scene in self._journal.scenes if not scene.has_race]
        several = [each for each in made if len({frozenset(record.step.needs) for record, _ in each}) > 1]
        distinct = sum(len({value for _, value in each}) == len(each) for each in several)
        return not kind.may_come_again or distinct > len(several) / 2

    def _tie_to_parent(self, kind: Kind) -> None:
        """A deleted parent takes its children along, and the server may give their handles out again."""
        makers = [self._model.profiles[each.maker] for each in kind.sources]
        for parent, entry in self._entries.items():
            slots = [(operation.name, slot.name) for operation, slot in parent.slots]
            is_within = all(
                not maker.ends and any((maker.name, name) in slots for name in maker.needed)
                for maker in makers
            )
            if parent is not kind and is_within and kind.may_come_again and "released_by" in entry.keys:
                self._entries[kind].keys["released_with"] = entry.keys["id"]
