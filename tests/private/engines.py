"""The standalone engine under a policy with `private:`."""

import json

from mcpweir import PolicyEngine
from mcpweir_core.tokens.access_tokens import Caller
from mcpweir_policies.engine import Policy
from mcpweir_policies.policy_file import PolicyFile

ALICE = Caller("alice", "person", "alice")
ALLOW = {"id": "all", "tools": ["*/*"], "effect": "allow"}


class Engine(PolicyEngine):
    def __init__(self, fields=None, tools=None, **section):
        hide = {"tools": ["crm/*"]} | ({"fields": fields} if fields else {})
        private = {"hide": [hide], "restore": [{"tools": ["mail/send"]}]} | section
        super().__init__(Policy(PolicyFile(version=1, rules=[ALLOW], private=private)), tools)

    def result(self, result, tool="crm/find", caller=ALICE, **arguments):
        return self.screen(caller, *tool.split("/"), arguments, result)

    def text(self, text, tool="crm/find", **arguments):
        return self.result({"content": [{"type": "text", "text": text}]}, tool, **arguments)["content"][0][
            "text"
        ]

    def data(self, value, tool="crm/find", **arguments):
        """As structured content. The same value as JSON text must come out alike."""
        shown = self.result({"structuredContent": value}, tool, **arguments)["structuredContent"]
        for options in ({}, {"indent": 2, "ensure_ascii": False}):
            assert json.loads(self.text(json.dumps(value, **options), tool, **arguments)) == shown
        return shown

    def real(self, value, caller=ALICE):
        return self.restore(caller, "mail", "send", {"value": value})["value"]
