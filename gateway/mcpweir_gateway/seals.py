"""What a client holds for the gateway. Each is bound to its caller, so nobody else can use it."""

import hmac
import json
import time
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from mcpweir_core.encoding import b64url, from_b64url
from mcpweir_core.errors import OperatorError
from mcpweir_core.storage.store import Store
from mcpweir_core.wire.messages import INVALID_PARAMS, RpcError
from mcpweir_gateway.client import Client
from mcpweir_gateway.passage import Call


class State(NamedTuple):
    """A `requestState`. Its stage says whose question is open: ours in a form or a page, or the server's."""

    stage: Literal["form", "page", "server"]
    expires_at: float
    terms: str = (
        ""  # a digest of what it was issued under: the policy, the tool's definition, who must approve
    )
    nonce: str = ""  # good for one use. On the page, it is the approval's id
    round: int = 0
    server_state: Any = None
    questions: Sequence[str] = ()


def seal_state(store: Store, call: Call, state: State) -> str:
    return b64url(store.master_key.seal_json(state, f"request state {call.digest}"))


def open_state(store: Store, call: Call, text: Any) -> State:
    try:
        sealed = from_b64url(text)
        if b64url(sealed) != text:  # base64 has several spellings of its last character
            raise ValueError
        state = State(*store.master_key.unseal_json(sealed, f"request state {call.digest}"))
    except (ValueError, TypeError, OperatorError):
        raise RpcError(
            INVALID_PARAMS, "The requestState is not one that was issued for this very call."
        ) from None
    if state.expires_at <= time.time():
        raise RpcError(INVALID_PARAMS, "The requestState has expired. Make the call anew.")
    return state


def task_id_for(store: Store, client: Client, scope: str, tool: str, own_id: str) -> str:
    """`own_id` is the server's. The result is the same each time, as clients compare task ids."""
    content = b64url(json.dumps([tool, own_id]).encode())
    return f"{content}.{store.mac('task id', client.identity, scope, content)[:32]}"


def open_task_id(store: Store, client: Client, scope: str, text: str) -> tuple[str, str] | None:
    """The tool, and the server's own id."""
    content, _, mac = text.partition(".")
    if not hmac.compare_digest(
        mac.encode(), store.mac("task id", client.identity, scope, content)[:32].encode()
    ):
        return None
    tool, own_id = json.loads(from_b64url(content))
    return tool, own_id
