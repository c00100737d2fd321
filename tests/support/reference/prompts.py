"""Prompts, and completion of their arguments."""

import json

import mcp_types as types
from mcp.shared.exceptions import MCPError

from .call import Call, InputRequiredError, ToolError, form
from .content import IMAGE, STRING, embedded, text

PROMPTS = {
    "test_simple_prompt": ("One line of text.", []),
    "test_prompt_with_arguments": ("Repeats its arguments.", ["arg1", "arg2"]),
    "test_prompt_with_embedded_resource": ("Carries a resource inline.", ["resourceUri"]),
    "test_prompt_with_image": ("Carries an image.", []),
    "test_input_required_result_prompt": ("Asks the user what it should be about.", []),
}
WORDS = ["paper", "parcel", "parrot", "test"]


async def list_prompts(ctx, params):
    return types.ListPromptsResult(
        prompts=[
            {"name": name, "description": about, "arguments": [{"name": n, "required": True} for n in needs]}
            for name, (about, needs) in PROMPTS.items()
        ]
    )


async def get_prompt(ctx, params):
    arguments = params.arguments or {}
    if params.name not in PROMPTS or not arguments.keys() >= set(PROMPTS[params.name][1]):
        raise MCPError(types.INVALID_PARAMS, "No such prompt, or an argument is missing")
    try:
        blocks = await _blocks(Call(ctx, params), params.name, arguments)
    except InputRequiredError as pause:
        return pause.result
    except ToolError as error:  # a prompt's result has no isError
        raise MCPError(types.INVALID_REQUEST, str(error)) from None
    return types.GetPromptResult(messages=[{"role": "user", "content": block} for block in blocks])


async def _blocks(call, name, arguments):
    match name:
        case "test_prompt_with_arguments":
            return [text(f"Compare {arguments['arg1']} with {arguments['arg2']}.")]
        case "test_prompt_with_embedded_resource":
            return [embedded(arguments["resourceUri"], "Carried inside the prompt."), text("Summarize it.")]
        case "test_prompt_with_image":
            return [IMAGE, text("Describe it.")]
        case "test_input_required_result_prompt":
            return [text(json.dumps(await call.ask(user_context=form("About what?", context=STRING))))]
    return [text("Say something.")]


async def complete(ctx, params):
    values = [word for word in WORDS if word.startswith(params.argument.value)]
    return types.CompleteResult(completion=types.Completion(values=values, total=len(values), has_more=False))
