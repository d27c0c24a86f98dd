"""Drives `cordon mcp` with the protocol's own Python SDK, in the current directory."""

import asyncio
import json
import os
import subprocess
import sys
from pathlib import Path

from mcp import Client, MCPError, StdioServerParameters, types

CORDON, PROTOCOL = sys.argv[1:]


def operations():
    return json.loads(subprocess.check_output([CORDON, "operations", "--json"]))


def subjects():
    return subprocess.check_output(["git", "log", "--format=%s"])


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.02)


async def shell(client, command, **options):
    return await client.call_tool("shell", {"command": command}, **options)


async def test_listing(client):
    tools = {tool.name: tool for tool in (await client.list_tools()).tools}
    names = "shell git verify evidence limitation decide"
    names += " read_file write_file edit_file search memory_read memory_write"
    assert set(tools) == set(names.split())
    assert all(tool.output_schema and tool.description for tool in tools.values())
    assert not any(tool.annotations.open_world_hint for tool in tools.values())
    assert tools["evidence"].annotations.read_only_hint
    assert tools["shell"].annotations.destructive_hint
    assert not tools["shell"].annotations.read_only_hint


async def test_results(client):
    result = await shell(client, "echo né; whoami")
    data = result.structured_content
    assert (data["output"], data["exit_code"]) == ("né\ncordon\n", 0)
    assert operations()[0]["id"] == data["receipt"]
    assert data["receipt"] in result.content[0].text
    # The SDK checks each success against the schema that its tool declares.
    for name, arguments in {
        "write_file": {"path": "a/b.txt", "content": "one\n"},
        "edit_file": {"path": "a/b.txt", "old_string": "one", "new_string": "two"},
        "read_file": {"path": "a/b.txt"},
        "search": {"pattern": "two"},
        "git": {"args": ["status"]},
        "evidence": {"mode": "run", "id": data["receipt"]},
        "limitation": {"scope": "everything", "reason": "no-runner"},
        "decide": {"key": "a", "value": "b", "alternatives": ["c"], "rationale": "d"},
        "memory_write": {"action": "add", "text": "Tabs, not spaces"},
        "memory_read": {"action": "probe", "query": "tabs"},
    }.items():
        result = await client.call_tool(name, arguments)
        assert not result.is_error, result
    assert Path("a/b.txt").read_text() == "two\n"
    assert (await client.call_tool("shell", {"command": 1})).is_error


async def test_concurrent_calls(client):
    # Each waits for all the others, so they end only if they run together.
    meet = "touch /tmp/at-{}; until [ $(ls /tmp/at-* | wc -l) = 8 ]; do sleep .02; done"
    calls = (shell(client, f"{meet.format(i)}; echo {i}") for i in range(8))
    results = await asyncio.gather(*calls)
    assert [int(r.structured_content["output"]) for r in results] == list(range(8))


async def test_progress(client):
    seen = []

    async def note(progress, _total, _message):
        seen.append(progress)
        if len(seen) == 2:
            Path("enough").touch()

    wait = "until [ -e enough ]; do sleep .05; done"
    assert not (await shell(client, wait, progress_callback=note)).is_error
    assert seen[0] < seen[1]


async def test_cancellation(client):
    stubborn = "(trap '' TERM; exec sleep 600) & echo $! >/tmp/pid; touch began; wait"
    call = asyncio.create_task(shell(client, stubborn))
    await until(Path("began").exists)
    call.cancel()
    await until(lambda: operations()[0]["outcome"] == "cancelled")
    result = await shell(client, "test -s /tmp/pid && ! kill -0 $(cat /tmp/pid)")
    assert not result.is_error, result


async def test_approval(client):
    for answer in (False, True):
        answers.append(answer)
        result = await shell(client, "git commit --allow-empty -m approved")
        assert result.is_error != answer, result
        assert "git commit --allow-empty -m approved" in questions.pop()
    assert subjects() == b"approved\n"


async def test_sizes(client):
    text = "x" * (17 << 20)
    result = await shell(client, f"wc -c <<END\n{text}\nEND")
    assert int(result.structured_content["output"]) == len(text) + 1
    try:
        await shell(client, text * 2)
    except MCPError as error:
        assert "limit of 32 MiB" in str(error)
    else:
        raise AssertionError("an oversized message was taken")
    assert not (await shell(client, "true")).is_error


answers, questions = [], []


async def elicit(_context, params):
    questions.append(params.message)
    return types.ElicitResult(action="accept", content={"approve": answers.pop()})


async def main():
    server = StdioServerParameters(command=CORDON, args=["mcp", "--mode", "auto-edit"], env=dict(os.environ))
    async with Client(server, mode=PROTOCOL, elicitation_callback=elicit) as client:
        for name, test in list(globals().items()):
            if name.startswith("test_"):
                await asyncio.wait_for(test(client), 120)
                print("passed", name)


asyncio.run(main())
