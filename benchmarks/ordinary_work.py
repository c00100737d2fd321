"""What ordinary users do with each server, through the official SDK's client."""

import asyncio
import contextlib
import json
import re

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

TEXT = 'Café, 9:30 (it\'s "urgent")'


async def notebook(call, name):
    folder = re.search(r"fld_\w+", await call("create_folder", name=name))[0]
    note = await call(
        "create_note", title=name, body=f"{TEXT}\nmore", folder_id=folder, due_date="2030-01-31"
    )
    handle = {"note_id": note["note_id"]}
    await call("update_note", **handle, title=f"{name} errands", due_date="2030-02-01")
    comment = await call("add_comment", **handle, text=TEXT)
    assert (await call("get_note", **handle))["body"] == f"{TEXT}\nmore"
    yield str([await call("list_notes"), await call("search_notes", query="errands")])
    await call("delete_comment", **handle, comment_id=comment["comment_id"])
    await call("delete_note", **handle)
    await call("delete_folder", folder_id=folder)


async def memory(call, name):
    names = [f"{name} errands", f"{name}'s shop"]
    entities = [{"name": each, "entityType": "thing", "observations": [TEXT]} for each in names]
    assert await call("create_entities", entities=entities) == entities
    relations = [{"from": names[0], "to": names[1], "relationType": "happen at"}]
    await call("create_relations", relations=relations)
    await call("add_observations", observations=[{"entityName": names[0], "contents": ["milk"]}])
    assert (await call("open_nodes", names=names))["entities"][0]["observations"] == [TEXT, "milk"]
    graph = await call("read_graph")
    assert [each["to"] for each in graph["relations"]] == names[1:]
    yield str([graph, await call("search_nodes", query="errands")])
    await call("delete_observations", deletions=[{"entityName": names[0], "observations": ["milk"]}])
    await call("delete_relations", relations=relations)
    await call("delete_entities", entityNames=names)


async def taskmanager(call, name):
    tasks = [{"title": each, "description": TEXT} for each in ("milk", "tea")]
    plan = await call("request_planning", originalRequest=f"{name} errands", tasks=tasks)
    request = {"requestId": plan["requestId"]}
    (added,) = (await call("add_tasks_to_request", **request, tasks=tasks[:1]))["newTasks"]
    await call("update_task", **request, taskId=added["id"], title="bread")
    assert (await call("open_task_details", taskId=added["id"]))["task"]["title"] == "bread"
    yield str(await call("list_requests"))
    await call("delete_task", **request, taskId=added["id"])
    for _ in tasks:
        task = (await call("get_next_task", **request))["task"]["id"]
        await call("mark_task_done", **request, taskId=task, completedDetails=TEXT)
        await call("approve_task_completion", **request, taskId=task)
    assert (await call("approve_request_completion", **request))["status"] == "request_approved_complete"


async def todo(call, name):
    made = await call("task_create", name=f"{name} errands", desc=TEXT, tags=["home"], due_date="2030-01-31")
    handle = {"id": int(made.rpartition(" ")[2])}
    await call("task_update", **handle, due_date="2030-02-01", priority="high")
    assert (await call("task_get", **handle))["due_date"] == "2030-02-01"
    yield str(await call("task_list", tags=["home"]))
    assert "deleted" in await call("task_delete", **handle)


def run_work(script, url, tokens):
    """Two users in turns. Raises unless every call succeeds, and each lists their own errands alone."""

    async def both():
        async with contextlib.AsyncExitStack() as stack:
            works = {name: script(await _caller(stack, url, token), name) for name, token in tokens.items()}
            for name, work in works.items():
                assert set(re.findall(r"(\w+) errands", await anext(work))) == {name}
            for work in works.values():
                assert await anext(work, None) is None

    asyncio.run(both())


async def _caller(stack, url, token):
    http = httpx2.AsyncClient(headers={"Authorization": f"Bearer {token}"}, trust_env=False, timeout=30)
    transport = streamable_http_client(url, http_client=await stack.enter_async_context(http))
    client = await stack.enter_async_context(Client(transport))

    async def call(tool, /, **arguments):
        result = await client.call_tool(tool, arguments)
        text = result.content[0].text
        assert not result.is_error, f"{tool}: {text}"
        return json.loads(text) if text.startswith(("{", "[")) else text

    return call
