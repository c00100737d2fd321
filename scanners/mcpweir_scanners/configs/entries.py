"""Read one server's entry, in any client's spelling."""

import json
from typing import Any

from mcpweir_core.findings.finding import Location
from mcpweir_scanners.configs.approvals import server_approvals
from mcpweir_scanners.configs.client_config import ServerEntry
from mcpweir_scanners.configs.commands import Word, split_command, split_words, with_scripts_split
from mcpweir_scanners.configs.endpoints import bridged_urls
from mcpweir_scanners.configs.exposures import exposures_in
from mcpweir_scanners.configs.keys import KeyPath, folded, is_off, is_on
from mcpweir_scanners.configs.packages import packages_in
from mcpweir_scanners.configs.sections import URL_KEYS, looks_like_server

# Zed's extensions bring their own command, and a project may only switch off a server of the user's.
_COMPLETE_WITHOUT_COMMAND = {"settings", "source", "enabled", "disabled"}


class UnreadableError(Exception):
    """Its text quotes nothing from the file."""

    def __init__(self, path: KeyPath, cause: str) -> None:
        super().__init__(cause)
        self.path = path


class _Fields:
    """The keys of an entry, with those of Zed's `command` object or of a `transport` object."""

    def __init__(self, entry: dict[str, Any], path: KeyPath) -> None:
        self._found: dict[str, list[tuple[KeyPath, Any]]] = {}
        for key, value in entry.items():
            if folded(key) in ("command", "transport") and isinstance(value, dict):
                for inner, each in value.items():
                    self._add("command" if folded(inner) == "path" else inner, (*path, key, inner), each)
            else:
                self._add(key, (*path, key), value)

    def _add(self, key: str, path: KeyPath, value: Any) -> None:
        if value not in (None, "", [], {}):
            self._found.setdefault(folded(key), []).append((path, value))

    def get(self, name: str) -> tuple[KeyPath, Any]:
        first, *others = self._found.get(name, [((), None)])
        if others:
            raise UnreadableError(others[0][0], f"duplicate key: the server has `{name}` twice. Keep one")
        return first

    def value(self, name: str) -> Any:
        return self.get(name)[1]


def read_entry(
    name: str, entry: Any, path: KeyPath, location: Location, inputs: dict[str, Word]
) -> ServerEntry:
    if not isinstance(entry, dict):
        raise UnreadableError(path, "a server must be an object with a `command` or a `url`")
    for key, value in entry.items():
        if isinstance(value, dict) and {"command", "args"} <= value.keys() and folded(key) != "transport":
            raise UnreadableError((*path, key), "a server lies inside another. Check the braces")
    fields = _Fields(entry, path)
    command, urls = _command(fields), _urls(fields)
    if not command and not urls and not _is_defined_elsewhere(entry):
        raise UnreadableError(path, "a server has neither a `command` nor a `url`")
    words = list(with_scripts_split(command))
    endpoints = [*urls, *bridged_urls(words)]
    return ServerEntry(
        name,
        location,
        path,
        disabled=is_on(fields.value("disabled")) or is_off(fields.value("enabled")),
        command=[word.text for word in command],
        env=_texts(fields, "environment") | _texts(fields, "env"),
        cwd=_text(fields.value("cwd") or "", fields.get("cwd")[0], "cwd"),
        url=urls[0].text if urls else "",
        headers=_headers(fields),
        has_env_file=bool(fields.value("envfile")),
        endpoints=endpoints,
        packages=list(dict.fromkeys(packages_in(words))),
        exposures=exposures_in(entry, path, words, endpoints, inputs),
        approvals=list(server_approvals(entry, path)),
    )


def _is_defined_elsewhere(entry: dict[str, Any]) -> bool:
    keys = set(map(folded, entry))
    misplaced = any(looks_like_server(value) for key, value in entry.items() if folded(key) != "settings")
    return bool(keys & _COMPLETE_WITHOUT_COMMAND) and not keys & {"args", "command"} and not misplaced


def _command(fields: _Fields) -> list[Word]:
    words: list[Word] = []
    for name, split in (("command", split_command), ("args", split_words)):
        path, value = fields.get(name)
        if isinstance(value, str):
            words += [Word(each, path) for each in split(value)]
        elif isinstance(value, list):
            words += [
                Word(_text(each, (*path, index), name), (*path, index)) for index, each in enumerate(value)
            ]
        elif value is not None:
            raise UnreadableError(path, f"`{name}` must be text or a list")
        if not words:
            break
    return words


def _urls(fields: _Fields) -> list[Word]:
    urls = []
    for path, value in map(fields.get, URL_KEYS):
        if isinstance(value, str):
            urls.append(Word(value.strip(), path))
        elif value is not None:
            raise UnreadableError(path, "a server's URL must be text")
    return urls


def _headers(fields: _Fields) -> dict[str, str]:
    """Codex names the variables that hold its headers. They become references, as in other clients."""
    headers = {name: f"${{{variable}}}" for name, variable in _texts(fields, "envhttpheaders").items()}
    if variable := fields.value("bearertokenenvvar"):
        headers["Authorization"] = f"Bearer ${{{variable}}}"
    return headers | _texts(fields, "httpheaders") | _texts(fields, "headers")


def _texts(fields: _Fields, name: str) -> dict[str, str]:
    path, value = fields.get(name)
    if value is None:
        return {}
    shown = "headers" if "headers" in name else "env"
    if not isinstance(value, dict):
        raise UnreadableError(path, f"`{shown}` must be an object of names and values")
    return {key: _text(each, (*path, key), shown) for key, each in value.items() if each is not None}


def _text(value: Any, path: KeyPath, holder: str) -> str:
    if not isinstance(value, str | int | float):
        raise UnreadableError(path, f"each value in `{holder}` must be text or a number")
    return value if isinstance(value, str) else json.dumps(value)
