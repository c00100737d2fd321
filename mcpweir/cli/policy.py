"""`mcpweir policy`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mcpweir.cli import options
from mcpweir.cli.log import Since, records_since
from mcpweir.cli.options import DEFAULT_CONFIG, ConfigPath, Format, OutputFormat
from mcpweir.cli.policy_inputs import Groups, PolicyInputs, PolicyPath, ToolsPath, caller_from
from mcpweir_core.errors import OperatorError
from mcpweir_core.text import visible

if TYPE_CHECKING:
    from mcpweir_policies.patterns import Kind

app = options.group("Check, test, explain, replay and draft policies. None of these needs a running server.")

Scopes = Annotated[list[str] | None, typer.Option("--scope", help="A scope of the caller. Repeatable.")]


@app.command()
def check(
    file: Annotated[Path | None, typer.Argument(help="The same as --policy.")] = None,
    policy: PolicyPath = None,
    tools: ToolsPath = None,
    output: OutputFormat = Format.TEXT,
    config: ConfigPath = DEFAULT_CONFIG,
) -> None:
    """Find rules that name a tool, an argument or a scope that does not exist. Exits 1 if there are any."""
    from mcpweir_core.yaml_file import YamlFile
    from mcpweir_policies import checking

    inputs = PolicyInputs(config, file or policy, tools)
    source = YamlFile(inputs.policy_path)
    report = checking.check(source, inputs.servers(source))
    options.print_report(output, report.problems, report.skipped, f"{source.path}: no mistakes found.")


@app.command("test")
def run_tests(
    files: Annotated[
        list[Path] | None, typer.Argument(help="By default policy.test.yaml, beside the policy.")
    ] = None,
    policy: PolicyPath = None,
    tools: ToolsPath = None,
    output: OutputFormat = Format.TEXT,
    config: ConfigPath = DEFAULT_CONFIG,
) -> None:
    """Run cases that say which decision a call should get. Exits 1 if one fails."""
    from mcpweir_policies.cases import run_cases

    inputs = PolicyInputs(config, policy, tools)
    engine, paths = inputs.engine(), files or [inputs.policy_path.with_suffix(".test.yaml")]
    outcomes = [outcome for path in paths for outcome in run_cases(path, engine)]
    failures = [f"{each.failure} ({each.name})" for each in outcomes if each.failure]
    options.print_report(output, failures, [], f"{len(outcomes)} cases passed.", cases=len(outcomes))


@app.command()
def explain(
    target: Annotated[str, typer.Argument(metavar="SERVER/NAME")],
    arguments: Annotated[str, typer.Option("--args", metavar="JSON", help="The call's arguments.")] = "{}",
    user: Annotated[str | None, typer.Option(help="A stored user, whose groups count.")] = None,
    client: Annotated[str | None, typer.Option(help="Their client, or alone, a stored machine.")] = None,
    group: Groups = None,
    scope: Scopes = None,
    resource: Annotated[bool, typer.Option("--resource", help="NAME is the URI of a resource.")] = False,
    prompt: Annotated[bool, typer.Option("--prompt", help="NAME is a prompt.")] = False,
    policy: PolicyPath = None,
    tools: ToolsPath = None,
    output: OutputFormat = Format.TEXT,
    config: ConfigPath = DEFAULT_CONFIG,
) -> None:
    """Decide one call, and show what each rule that names it had to say."""
    from mcpweir_core import strict_json
    from mcpweir_policies.decisions import Target
    from mcpweir_policies.explaining import explanation

    try:
        parsed = strict_json.loads(arguments.encode())
    except ValueError as error:
        raise OperatorError(f"--args is not strict JSON: {error}.") from None
    server, _, name = target.partition("/")
    if not (isinstance(parsed, dict) and name):
        raise OperatorError("""Name a call, as in: shop/refund --args '{"amount": 500}'""")
    kind: Kind = "resources" if resource else "prompts" if prompt else "tools"
    engine, caller = (
        PolicyInputs(config, policy, tools).engine(),
        caller_from(config, user, client, group, scope),
    )
    decision = engine.decide(caller, server, name, parsed, kind=kind)
    judged, verdict = engine.judge(caller, Target(server, kind, name), parsed)
    rows = explanation(engine.policy, caller, judged, verdict)
    if output is Format.JSON:
        typer.echo(
            json.dumps({**decision._asdict(), "considered": [row._asdict() for row in rows]}, indent=2)
        )
        return
    by = f" by {', '.join(decision.rules)}" if decision.rules else ""
    typer.echo(visible(f"{decision.effect}{by}. {decision.reason}", 2000) + "\n")
    options.print_table([row._asdict() for row in rows], "No rule names this call.")


@app.command()
def replay(
    traces: Annotated[Path, typer.Argument(help="JSON Lines, with a trace of calls on each.")],
    policy: PolicyPath = None,
    tools: ToolsPath = None,
    group: Groups = None,
    scope: Scopes = None,
    output: OutputFormat = Format.TEXT,
    config: ConfigPath = DEFAULT_CONFIG,
) -> None:
    """Decide recorded calls as the gateway would. Each trace starts from empty state."""
    from mcpweir_policies.replay import replay

    engine, caller = (
        PolicyInputs(config, policy, tools).engine(),
        caller_from(config, None, None, group, scope),
    )
    replayed = list(replay(traces, engine, caller))
    if output is Format.JSON:
        listed = [{"id": each.id, "decisions": [one.effect for one in each.decisions]} for each in replayed]
        typer.echo(json.dumps({"traces": listed}))
        return
    rows = [
        {
            "trace": trace.id,
            "call": number,
            "tool": tool,
            "effect": one.effect,
            "rules": one.rules or one.reason,
        }
        for trace in replayed
        for number, (tool, one) in enumerate(zip(trace.tools, trace.decisions, strict=True), 1)
        if not one.allowed
    ]
    options.print_table(rows, "Every call was allowed.")
    stopped = sum(not all(one.allowed for one in trace.decisions) for trace in replayed)
    typer.echo(f"{stopped} of {len(replayed)} traces have a call that asks or is denied.")


@app.command()
def learn(
    by_group: Annotated[
        bool, typer.Option("--by-group", help="Grant to groups, not to each caller.")
    ] = False,
    since: Since = None,
    config: ConfigPath = DEFAULT_CONFIG,
) -> None:
    """Print a policy that allows the calls in the audit log, and nothing else."""
    from mcpweir_policies.learning import draft

    text = draft(records_since(config, since), by_group=by_group)
    if text is None:
        raise OperatorError("The audit log has no call that ran, so there is nothing to learn from.")
    typer.echo(text, nl=False)
