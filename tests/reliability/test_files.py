"""Files as people paste them, and what atheris found."""

import json
import sys
from pathlib import Path

import pytest

from mcpweir.scanning import ScanOptions, scan_targets
from mcpweir_core import yaml_file
from mcpweir_core.errors import OperatorError
from mcpweir_core.wire import mirrored_headers
from mcpweir_policies.engine import Policy
from mcpweir_policies.pins import Lock
from mcpweir_scanners.configs import read_document
from tests.support import stdio_server

POLICY = """version: 1
rules:
  - id: no-wipe
    tools:
      - shop/wipe
    when: user.name != "A B"
    effect: deny
    reason: Not\xa0here\u202f!
"""
NO_BREAK = r"U\+00A0 \(no-break space\)"


@pytest.mark.parametrize(
    ("typed", "pasted", "message"),
    [
        ("shop/wipe", "shop/wipe\xa0", f":5: holds the character {NO_BREAK}"),
        ("shop/wipe", "shop/wipe\xa0# why", f":5: .*{NO_BREAK}"),
        ("shop/wipe", "shop/wi\u200bpe", ":5: .*zero width space"),
        ("shop/wipe", "\u201cshop/wipe\u201d", ":5: .*curly quotes"),
        ("version: ", "version:\xa0", f":1: .*{NO_BREAK}"),
        ("  - id", "\xa0 - id", f":3: .*{NO_BREAK}"),
        ("- shop", "-\xa0shop", f":5: .*{NO_BREAK}"),
        ("A B", "A\xa0B", f":6: .*{NO_BREAK}"),
        ('"A B"', "\u201cA B\u201d", ":6: .*curly quotes"),
        ("A B", "Jose\u0301", ":6: .*accent apart"),
        ("version: 1", "version: '1'", ":1: .*Remove the quotes"),
        ("version", "```yaml\nversion", ":1: .*Markdown code fence"),
        ("!\n", "!\n```\n", ":9: .*Markdown code fence"),
    ],
)
def test_what_a_paste_has_changed_is_named_with_its_line(tmp_path, typed, pasted, message):
    (path := tmp_path / "policy.yaml").write_text(POLICY, encoding="utf-8")
    assert Policy.load(path).file.rules[0].reason == "Not\xa0here\u202f!"
    path.write_text(POLICY.replace(typed, pasted), encoding="utf-8")
    with pytest.raises(OperatorError, match=message):
        Policy.load(path)


@pytest.mark.parametrize(
    ("read", "name", "text", "message"),
    [
        (read_document, "mcp.json", '{\n\xa0"servers": {}}', f":2: .*{NO_BREAK}"),
        (read_document, "config.toml", 'a =\xa0"b"', f":1: .*{NO_BREAK}"),
        (Lock.load, "mcpweir.lock", "```json\n{}\n```", ":1: .*Markdown code fence"),
    ],
)
def test_other_formats_name_it_too(tmp_path, read, name, text, message):
    (tmp_path / name).write_text(text, encoding="utf-8")
    with pytest.raises(OperatorError, match=message):
        read(tmp_path / name)


def test_a_file_within_the_size_limit_cannot_hold_values_without_end(tmp_path, monkeypatch):
    monkeypatch.setattr(yaml_file, "MAX_TOKENS", 100)
    (path := tmp_path / "policy.yaml").write_text(f"rules: {[1] * 100}")
    with pytest.raises(OperatorError, match="limit of 100 keys"):
        Policy.load(path)


def test_a_client_configs_server_starts_in_its_own_folder(tmp_path):
    entry = {"command": sys.executable, "args": ["-S", "stdio_server.py", "refuse"]}
    servers = {
        "here": entry | {"cwd": str(Path(stdio_server.__file__).parent)},
        "there": entry | {"cwd": "${A}"},
    }
    (path := tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": servers}))
    report = scan_targets([str(path)], ScanOptions(start=True))
    assert (list(report.errors), report.summary["tools"]) == ([], len(stdio_server.TOOLS))
    assert [each.server for each in report.skipped if "not started" in each.reason] == ["there"]


def test_the_header_for_a_huge_whole_float_matches_it():
    assert mirrored_headers.matches(mirrored_headers.encode(5e26).encode(), 5e26)
    assert not mirrored_headers.matches(b"5" + b"0" * 25, 5e26)
