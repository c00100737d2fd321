"""Fill in the sign-in and consent pages over HTTP, as a person's browser would."""

import functools
import ssl
from html.parser import HTMLParser

import httpx2


class Page(HTMLParser):
    """The heading of a page, and the target and fields of its form."""

    def __init__(self, response: httpx2.Response) -> None:
        super().__init__()
        self.url = response.url
        self.action = ""
        self.fields: dict[str, str] = {}
        self._heading: list[str] = []
        self._in_heading = False
        self.feed(response.text)

    @property
    def heading(self) -> str:
        return " ".join("".join(self._heading).split())

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        attributes = {name: value or "" for name, value in attrs}
        self._in_heading |= tag == "h1"
        if tag == "form":
            self.action = str(self.url.join(attributes["action"]))
        elif tag == "input":
            self.fields[attributes["name"]] = attributes.get("value", "")

    def handle_endtag(self, tag: str) -> None:
        self._in_heading &= tag != "h1"

    def handle_data(self, data: str) -> None:
        if self._in_heading:
            self._heading.append(data)


@functools.cache
def _system_trust() -> ssl.SSLContext:
    """Shared, since reading the system's authorities is slow."""
    return httpx2.create_ssl_context(trust_env=False)


class Browser(httpx2.Client):
    """Follows redirects within a site, and stops at the one that leads back to the client."""

    def __init__(self) -> None:
        super().__init__(trust_env=False, timeout=30, verify=_system_trust())

    def submit(self, response: httpx2.Response, **typed: str) -> httpx2.Response:
        page = Page(response)
        answer = self.post(page.action, data=page.fields | typed)
        while answer.headers.get("location", "").startswith("/"):
            answer = self.get(answer.url.join(answer.headers["location"]))
        return answer
