import itertools
import json

from mcpweir.cli.log import history_and_rest
from mcpweir.operations.audit_stream import copying_to_stdout
from mcpweir_core.audit.following import Follower


def test_follower_gives_each_whole_line_once(tmp_path):
    first, second = tmp_path / "a.jsonl", tmp_path / "b.jsonl"
    first.write_bytes(b"header\nold\n")
    follower = Follower.from_now(tmp_path)
    first.write_bytes(b"header\nold\nnew\nha")
    second.write_bytes(b"header\nother\n")
    assert list(follower.new_lines()) == [b"new\n", b"other\n"]
    first.write_bytes(b"header\nold\nnew\nhalf\n")
    second.unlink()
    assert list(follower.new_lines()) == [b"half\n"]
    assert list(follower.offsets) == [first.name]


def test_two_servers_copy_each_record_once_also_those_from_while_they_were_down(deploy, capfd):
    weir = deploy()
    folder = weir.config_path.parent / ".mcpweir/audit"
    with weir.store() as store:
        store.audit.record("before")
        with copying_to_stdout(folder):
            store.audit.record("first")
        store.audit.record("between")
        with copying_to_stdout(folder), copying_to_stdout(folder):
            store.audit.record("second")
    copied = [json.loads(line)["event"] for line in capfd.readouterr().out.splitlines()]
    assert copied == ["first", "between", "second"]


def test_following_goes_on_from_the_history_without_repeats(deploy):
    weir = deploy()
    with weir.store() as store:
        store.audit.record("old")
        history, later = history_and_rest(weir.config_path, None)
        store.audit.record("meanwhile")
        assert [record["event"] for record in history] == ["old", "meanwhile"]
        store.audit.record("new")
        assert [record["event"] for record in itertools.islice(later, 1)] == ["new"]
