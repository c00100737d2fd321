"""Declaring, listing and calling tools."""

import jsonschema
import mcp_types as types
from mcp.shared.exceptions import MCPError

from .call import Call, InputRequiredError, ToolError
from .content import record, result


class Tools(dict):
    def add(self, schema=None, **fields):
        """Declares a function as a tool. Its docstring is the description."""

        def declare(function):
            tool = types.Tool(
                name=function.__name__,
                description=function.__doc__,
                input_schema=schema or record(),
                **fields,
            )
            self[tool.name] = (tool, function)
            return function

        return declare


class Catalog:
    def __init__(self, *groups):
        self.tools = {name: entry for group in groups for name, entry in group.items()}

    async def list_tools(self, ctx, params):
        return types.ListToolsResult(tools=[tool for tool, _ in self.tools.values()])

    async def call_tool(self, ctx, params):
        if params.name not in self.tools:
            raise MCPError(types.INVALID_PARAMS, f"No tool is named {params.name}")
        tool, function = self.tools[params.name]
        arguments = params.arguments or {}
        try:
            jsonschema.Draft202012Validator(tool.input_schema).validate(arguments)
            return result(await function(Call(ctx, params), **arguments))
        except InputRequiredError as pause:
            return pause.result
        except (ToolError, jsonschema.ValidationError) as error:
            return result(error.args[0], is_error=True)
