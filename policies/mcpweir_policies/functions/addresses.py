"""Hosts of URLs, domains of email addresses, and the links in free text."""

import contextlib
import html
import ipaddress
import re
import unicodedata
from collections.abc import Iterator
from urllib.parse import urlsplit

from pydantic_core import Url

MAX_URL_LENGTH = 64 * 1024
MAX_ADDRESS_LENGTH = 254
MAX_TEXT_LENGTH = 256 * 1024
MAX_LINKS = 10_000

_UNSAFE_IN_URL = re.compile(r"[\\\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")
_URL = re.compile(
    r"(?P<start>(?:(?P<scheme>[A-Za-z][A-Za-z0-9+.-]*+):)?//(?:[\w.~%!$&'()*+,;=:-]*+@)?)?"
    r"(?P<host>\[[0-9A-Fa-f:]++\]|[^\s/?#@:\[\]]++)(?::[0-9]{0,5})?(?![^/?#])",
)
_HOSTLESS_SCHEMES = {"file", "data", "javascript", "vbscript", "mailto"}  # whatever follows their "//"
_HOST_NAME = re.compile(r"(?:[a-z0-9_-]{1,63}\.)*[a-z0-9_-]{1,63}")
_MAILBOX = re.compile(r"(?!-)[\w+'=#$&*~^-]++(?:\.[\w+'=#$&*~^-]++)*+")


def url_host(url: str) -> str:
    """In lower case and punycode, without a port, a final dot or the brackets of IPv6."""
    if len(url) > MAX_URL_LENGTH:
        raise ValueError(f"a URL is limited to {MAX_URL_LENGTH} characters")
    if _UNSAFE_IN_URL.search(url):
        raise ValueError("the URL has a backslash or a control character")
    parts = _URL.match(url)
    if parts and (parts["scheme"] or "").lower() not in _HOSTLESS_SCHEMES:
        host = _host(parts["host"].strip("[]"))
        # Without "//", a single word is a relative path or a scheme, as in "tel:911".
        if parts["start"] or "." in host or ":" in host or host == "localhost":
            with contextlib.suppress(ValueError):  # the parsers' messages quote the URL
                absolute = url if parts["scheme"] else "http://" + url.removeprefix("//")
                if Url(absolute).host and _host(urlsplit(absolute).hostname or "") == host:
                    return host
    raise ValueError("the URL has no host, or parsers could disagree on it")


def email_domain(address: str) -> str:
    """The domain of one plain address, in the same form as `url_host` gives."""
    if len(address) > MAX_ADDRESS_LENGTH:
        raise ValueError(f"an email address is limited to {MAX_ADDRESS_LENGTH} characters")
    mailbox, _, domain = address.partition("@")
    if not _MAILBOX.fullmatch(mailbox) or not domain:
        raise ValueError("expected exactly one plain email address")
    domain = _host(domain)
    if _is_ip_address(domain) or ("." not in domain and domain != "localhost"):  # mail servers complete it
        raise ValueError("the email address needs a full domain name")
    return domain


def in_domain(host: str, domain: str) -> bool:
    """Whether the host is the domain or below it. An IP address is only in itself."""
    host, domain = _host(host), _host(domain)
    return host == domain or host.endswith("." + domain)


def _host(written: str) -> str:
    """The one spelling of a host, if browsers (WHATWG, UTS 46) and Python (IDNA 2003) agree on it."""
    if len(written) > MAX_ADDRESS_LENGTH:
        raise ValueError(f"a host is limited to {MAX_ADDRESS_LENGTH} characters")
    with contextlib.suppress(ValueError):
        if ":" in written:
            address = ipaddress.IPv6Address(written)
            if not address.scope_id and int(address) >> 32 != 0xFFFF and "." not in written:  # not IPv4
                return str(address)
        elif written.isprintable():
            host = (Url(f"http://{written}/").host or "").removesuffix(".")
            if _is_ip_address(host):
                if host == written:
                    return host
            elif _HOST_NAME.fullmatch(host) and host == written.encode("idna").decode().lower().rstrip("."):
                return host
    raise ValueError("the host is not valid, or parsers could disagree on it")


def _is_ip_address(text: str) -> bool:
    with contextlib.suppress(ValueError):
        return bool(ipaddress.ip_address(text).version)
    return False


# These patterns stay linear because each run is possessive and may start only at its first character.
_WIDE_PUNCTUATION = (
    r"\xa1\xab\xbb\xbf\u2010-\u2027\u3001-\u3004\u3008-\u3011\uff01\uff08\uff09\uff0c\uff1a-\uff1f"
)
_NOT_IN_NAME = rf"\s\x00-\x20\"#$&'()*,/:-@\[-^`{{-\x7f{_WIDE_PUNCTUATION}\uff0e\uff61"
_MAILBOX_CHARACTER = rf"[^{_NOT_IN_NAME}]"
_LABEL_CHARACTER = rf"[^{_NOT_IN_NAME}.+!]"
_DOTTED_NAME = rf"{_LABEL_CHARACTER}++(?:\.{_LABEL_CHARACTER}++)++"
_URL_START = rf"""(?:
      (?<![a-z0-9]) (?: [a-z][a-z0-9+]{{0,31}}+:[/\\]{{2,}}+(?=\S) | www\.(?=[^\s.])
        | (?:javascript|vbscript|data|blob|file|tel|sms|callto|sip|skype|xmpp|magnet):
          (?=[\w/\\+?%,;])[/\\]*+ )
    | (?:https?|ftp|wss?):(?=\S)[/\\]*+  # browsers need no slashes after these
    | (?<![a-z0-9/\\])[/\\]{{2,}}+(?={_LABEL_CHARACTER}|[\[@:]) )"""
# Renderers end https://a.example)@b.example at different places, so the longest reading counts as well.
_LONGEST_AUTHORITY = re.compile(rf"(?:{_URL_START}|:/)[^ \t\r\n/?\#]*+", re.IGNORECASE | re.VERBOSE)
_LINK_HEAD = re.compile(
    rf"""
      {_URL_START} (?: \[[0-9a-f:.]++\] )?
      (?: (?![,;](?:https?:|www\.)|&(?:nbsp|quot|lt|gt);)[^\s/?\#@<>"`|()\[\]] )*+
    | (?P<email> (?<!{_MAILBOX_CHARACTER}){_MAILBOX_CHARACTER}++@{_DOTTED_NAME} )
    | (?<!{_LABEL_CHARACTER})
      (?: (?![0-9]++(?:\.[0-9]++){{1,2}}+(?!\.?{_LABEL_CHARACTER}))(?P<name>{_DOTTED_NAME})
        | localhost(?=:[0-9]|/) | \[(?=[0-9a-f:]*::|(?:[0-9a-f]++:){{7}})[0-9a-f:.]{{3,45}}+\] )
      (?: :[0-9]++(?!\.?{_LABEL_CHARACTER}|@) )?
    """,
    re.IGNORECASE | re.VERBOSE,
)
_LINK_TAIL = re.compile(r"(?:[/?#](?:[^\s<>\"`|\\()\[\]]|\([^\s<>\"`|\\()\[\]]*+\))*+)?")
# No renderer ends a link within this much of its path, so a "README.md" there is not a second link.
_PLAIN_PATH = re.compile(r"(?:/[@~]?(?:[A-Za-z0-9.%+-]|_(?=[A-Za-z0-9]))++)*+")
# Any word may be a top-level domain, except these endings of files and versions.
_NOT_A_DOMAIN = (
    "pdf|txt|csv|tsv|jsonl?|ya?ml|toml|ini|xml|html?|css|jsx?|tsx?|png|jpe?g|gif|svg|webp|docx?|xlsx?|pptx?"
    "|log|sql|tar|gz|exe|alpha|beta|rc|release|snapshot"
)
_OCTET = "(?:25[0-5]|2[0-4][0-9]|[01]?[0-9]?[0-9])"
_LOOKS_LIKE_HOST = re.compile(
    rf"\.(?!(?:{_NOT_A_DOMAIN})(?![^._-]))"
    r"(?:[a-z]{2,}+(?![0-9])|[a-z]?[^\W\x00-\x7f][^.]|[a-z]*+%[0-9a-f]{2})"
    rf"|(?<![a-z0-9.])(?:{_OCTET}\.){{3}}{_OCTET}(?!\.?[0-9])"
    r"|(?<![a-z0-9])www\.",
    re.IGNORECASE,
)
# Where markup expects a URL, any scheme makes a link, and whitespace does not end it.
_DESTINATION = re.compile(
    r"""(?:\][(:]|url\(|(?:href|src|srcset|action|poster|background|data|ping)\s*+=)\s*+
        (?="([^"]*+)"|'([^']*+)'|<([^<>]*+)>|([a-z][a-z0-9+-]*+:[^\s<>()\]=]++))
      | <([a-z][a-z0-9+-]++:[^\s<>|]++)[>|]""",
    re.IGNORECASE | re.VERBOSE,
)
_OPAQUE_URL = re.compile(r"(?!mailto:)[a-z][a-z0-9+.-]*+:(?![/\\])", re.IGNORECASE)
_MARKDOWN_ESCAPE = re.compile(r"\\([!-/:-@\[-`{-~])")
_ENCODED_BREAK = re.compile(r"&(?:#0*+(?:9|10|13)(?![0-9]);?|#[xX]0*+[9aAdD](?![0-9a-fA-F]);?|Tab;|NewLine;)")
_INVISIBLE_MARK = re.compile(
    r"[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]"
)
# Next to Chinese or Japanese, a wide dot ends a sentence.
_DISGUISED_DOT = re.compile(r"%2[eE]|(?<![\u3000-\u9fff])[\u3002\uff0e\uff61](?![\u3000-\u9fff])")
_PUNCTUATION = ".,;:!?'*_~-\xbb\u2019\u201d\u2026\u3001\u3002\u300d\uff01\uff09\uff0c\uff0e\uff1f"


def links_in(text: str) -> list[str]:
    """All that some renderer might link or fetch. A link inside another is cut out and listed apart."""
    if len(text) > MAX_TEXT_LENGTH:
        raise ValueError(f"a text is limited to {MAX_TEXT_LENGTH} characters")
    links: dict[str, None] = {}
    # Renderers decode more or less of the text, and decoding can hide a link as well as reveal one.
    for reading in dict.fromkeys((text, _unescaped(text), _undisguised(text))):
        for find in (_links, _links_with_user, _destinations):
            for link in find(reading):
                links[link] = None
                if len(links) > MAX_LINKS:
                    raise ValueError(f"a text is limited to {MAX_LINKS} links")
    return list(links)


def _links(text: str) -> Iterator[str]:
    previous = None
    plain_path_end = 0
    for head in _LINK_HEAD.finditer(text):
        if (name := head["name"] or head["email"]) and not _LOOKS_LIKE_HOST.search(name):
            continue
        if head["name"] and head.end() <= plain_path_end and "www." not in name.lower():
            continue
        if previous:
            yield _completed(previous, head.start())
        previous = head
        if head.end() > plain_path_end and not head["email"]:
            plain_path_end = _end(_PLAIN_PATH, text, head.end(), len(text))
    if previous:
        yield _completed(previous, len(text))


def _completed(head: re.Match[str], limit: int) -> str:
    end = head.end() if head["email"] else _end(_LINK_TAIL, head.string, head.end(), limit)
    return head.string[head.start() : end].strip(_PUNCTUATION)


def _links_with_user(text: str) -> Iterator[str]:
    for authority in _LONGEST_AUTHORITY.finditer(text) if "@" in text else ():
        if "@" in authority[0]:
            yield authority[0].partition("@")[0]
            yield authority[0].rstrip(_PUNCTUATION + ')>"')


def _end(pattern: re.Pattern[str], text: str, start: int, limit: int) -> int:
    match = pattern.match(text, start, limit)
    return match.end() if match else start


def _destinations(text: str) -> Iterator[str]:
    for match in _DESTINATION.finditer(text):
        written = "".join(match.groups(""))
        url = re.sub(r"[\t\r\n]", "", written).strip().replace(" ", "%20")  # as a browser reads it
        if _OPAQUE_URL.match(url):
            yield url
        if url != written:
            yield from _links(url)
            yield from _links_with_user(url)


def _unescaped(text: str) -> str:
    return html.unescape(_MARKDOWN_ESCAPE.sub(r"\1", text))


def _undisguised(text: str) -> str:
    text = html.unescape(_unescaped(_ENCODED_BREAK.sub("", text)))
    text = text.translate({ord(character): _plain(character) for character in set(text)})
    return _DISGUISED_DOT.sub(".", text)


def _plain(character: str) -> str:
    if character.isspace() or character == "\uff0e":
        return character
    if unicodedata.category(character) in ("Cc", "Cf") or _INVISIBLE_MARK.match(character):
        return ""
    folded = unicodedata.normalize("NFKC", character)
    return folded if folded.isascii() or folded == "\u3002" else character
