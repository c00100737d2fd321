"""`mcpweir approvals`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mcpweir.cli import options
from mcpweir.cli.options import DEFAULT_CONFIG, ConfigPath, Format, OutputFormat
from mcpweir_core.errors import NoDatabaseError, OperatorError
from mcpweir_core.text import exact, visible

if TYPE_CHECKING:
    from mcpweir_core.storage.store import Store
    from mcpweir_policies.approvals import Approvals

app = options.group("Decide the calls that wait for approval.")

ApprovalId = Annotated[str, typer.Argument(metavar="ID", help="From `approvals list`.")]


@app.command("list")
def list_approvals(output: OutputFormat = Format.TEXT, config: ConfigPath = DEFAULT_CONFIG) -> None:
    """List the waiting calls, with their exact arguments."""
    rows, when_empty = [], "No call waits for approval."
    try:
        with options.opened(config) as (_, store), store.database.connection() as connection:
            rows = [
                {
                    "id": each.id,
                    "user": each.caller.name,
                    "client": each.caller.client_id,
                    "server": each.target.server,
                    each.target.kind.removesuffix("s"): each.target.name,
                    "arguments": arguments,
                    "rules": each.rules,
                    "reason": each.reason,
                    "approvers": each.needs,
                    "expires": options.timestamp(each.expires_at),
                }
                for each, arguments in _approvals(store).waiting(connection)
            ]
    except NoDatabaseError as error:
        when_empty = str(error)
    if output is Format.JSON:
        typer.echo(exact(rows))
    elif not rows:
        typer.echo(when_empty, err=True)
    for row in rows if output is Format.TEXT else ():
        typer.echo("".join(f"{key:<10} {_shown(key, value) or '-'}\n" for key, value in row.items()))


@app.command()
def approve(approval_id: ApprovalId, config: ConfigPath = DEFAULT_CONFIG) -> None:
    """Let the call run once. This stands for all its approvers."""
    typer.echo(f"Approved {_decide(config, approval_id, approve=True)}. The identical call now passes once.")


@app.command()
def deny(approval_id: ApprovalId, config: ConfigPath = DEFAULT_CONFIG) -> None:
    """Refuse the call. This also takes back an approval that has not been used."""
    typer.echo(f"Denied {_decide(config, approval_id, approve=False)}.")


def _decide(config: Path, approval_id: str, *, approve: bool) -> str:
    with options.opened(config) as (_, store), store.database.transaction() as connection:
        approvals = _approvals(store)
        approval = approvals.find(connection, approval_id.strip().lower(), lock=True)
        if approval is None:
            raise OperatorError(f"No call waits as {approval_id!r}. It may have been used, or have expired.")
        if approval.status == "denied" or (approve and approval.status == "approved"):
            raise OperatorError(f"That call has been {approval.status} by {approval.decided_by}.")
        approvals.decide(connection, approval, options.operator(), approve=approve)
    return f"{approval.target.title} for {approval.caller.name}"


def _approvals(store: "Store") -> "Approvals":
    from mcpweir_policies.approvals import Approvals

    return Approvals(store, could_call=lambda _caller, _target: False)  # only the pages ask that


def _shown(key: str, value: object) -> str:
    if key in ("arguments", "tool", "resource", "prompt"):
        return exact(value).replace("\n", "\n" + " " * 11)
    if isinstance(value, list):
        return "; ".join(" or ".join(item) if isinstance(item, list) else item for item in value)
    return visible(str(value), 1000)
