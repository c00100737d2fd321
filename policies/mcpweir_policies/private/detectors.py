"""Find emails, phone numbers, cards and IBANs.

Patterns that run in linear time pick the candidates, and libraries judge them.
"""

import functools
import re
import unicodedata
from collections.abc import Collection, Iterator, Sequence

from mcpweir_policies.private.lexicon import UNSPACED
from mcpweir_policies.private.section import Detected
from mcpweir_policies.private.values import Effort, Span, Value

# The first of each pair stops at the scripts that put no space between an address and the sentence.
_LETTERS = (rf"[^\W{UNSPACED}]", r"\w")
_DOMAINS = [
    re.compile(rf"(?:(?:{each}|-){{1,63}}+\.){{1,8}}(?:xn--[a-z0-9-]{{1,59}}|(?:(?![\d_]){each}){{2,63}})")
    for each in _LETTERS
]
_MAILBOXES_BACKWARDS = [re.compile(rf"(?:{each}|[%+'-]|\.(?!\.))+") for each in _LETTERS]
_AT = re.compile(r"@(?<=[\w+'-]@)")
_NO_DOMAIN = re.compile(r"\dx\.(?:png|jpe?g|gif|webp|svg)|\d+\.\d+\.\d+-.*")  # logo@2x.png, a version
_LONGEST_MAILBOX = 64

_GAP = r"[ \u00a0\u2009\u202f\u2010-\u2015-]"
_NO_WORD = r"(?<![A-Za-z\d])"
_RUN_OF_DIGITS = re.compile(
    rf"(?:[(+\uff0b]{{1,2}} ?|{_NO_WORD})\d(?:(?:{_GAP}|[()./]){{0,3}}+\d){{6,}}"
    r"(?=(?:x|ext\.?)\d|(?![A-Za-z\d]))"
)
_NO_PHONE = re.compile(r"\d+\.\d+|\d{1,3}(?:\.\d{1,3}){3}|\d{4}-\d\d-\d\d(?: \d\d)?|20\d\d-0\d{5}")
_SIGNED_DECIMAL = re.compile(r"\+\d+\.\d+(?![\d.])")
_DIALLED_ABROAD = re.compile(r"00[1-9]\d*\D")
_AMERICAN = re.compile(r"(?:1\D)?\(?\d{3}\D{1,2}\d{3}\D\d{4}")
_DIGITS = re.compile(r"\d+")
_CARD = re.compile(
    rf"{_NO_WORD}(?<!\d\.)(?=(\d{{13,19}}|\d{{4}}{_GAP}\d{{6}}{_GAP}\d{{4,5}}"
    rf"|\d{{4}}(?:(?:{_GAP}{{1,3}}|\.)\d{{4}}){{3}}|3\d{{3}}(?:{_GAP}\d{{4}}){{2}}{_GAP}\d{{2,3}})"
    rf"(?![A-Za-z\d])({_GAP}\d{{3}}(?!\d))?)"
)
# By ISO/IEC 7812, other first digits are not those of banks. Timestamps start with 1.
_ISSUED = re.compile(r"[2-6]\d{15}|[346]\d{18}|3\d{13,14}|4\d{12}")
_IBAN_START = re.compile(rf"{_NO_WORD}[A-Za-z]{{2}}[0-9]{{2}}")


class Detector:
    """For one message. It judges each candidate once."""

    def __init__(self, kinds: Collection[Detected], regions: Sequence[str], effort: Effort) -> None:
        self._kinds, self._regions, self._effort = kinds, regions, effort
        self._is_email = functools.cache(self._judge_email)
        self._numbers_in = functools.cache(self._judge_digits)

    def spans(self, text: str) -> Iterator[Span]:
        if "email" in self._kinds and "@" in text:
            yield from self._emails(text)
        if "account" in self._kinds:
            yield from self._accounts(text)
        if "phone" in self._kinds or "card" in self._kinds:
            for run in _RUN_OF_DIGITS.finditer(text):
                for start, end, value in self._numbers_in(run[0]):
                    yield Span(run.start() + start, run.start() + end, value)

    def _emails(self, text: str) -> Iterator[Span]:
        for at in (found.start() for found in _AT.finditer(text)):
            self._effort.spend(0.1)
            domain = _DOMAINS[0].match(text, at + 1) or _DOMAINS[1].match(text, at + 1)
            before = text[max(at - _LONGEST_MAILBOX, 0) : at][::-1] if domain else ""
            mailbox = _MAILBOXES_BACKWARDS[0].match(before) or _MAILBOXES_BACKWARDS[1].match(before)
            if (
                domain
                and mailbox
                and not _NO_DOMAIN.fullmatch(domain[0])
                and (length := len(mailbox[0].rstrip(".'-")))
            ):
                address = text[at - length : domain.end()]
                if address.isascii() or self._is_email(address):
                    yield Span(at - length, domain.end(), Value("EMAIL", address))

    def _judge_email(self, address: str) -> bool:
        """Which other characters an address may have is a matter of RFC 6531 and IDNA."""
        from email_validator import EmailSyntaxError, validate_email

        self._effort.spend(4)
        try:
            # Under another top level, since it refuses private ones such as .local.
            validate_email(f"{address.rpartition('.')[0]}.com", check_deliverability=False)
        except EmailSyntaxError:
            return False
        return True

    def _accounts(self, text: str) -> Iterator[Span]:
        for start in _IBAN_START.finditer(text):
            shape = _iban_shape(start[0][:2].upper())
            if found := shape and shape.match(text, start.start()):
                from stdnum import iban

                self._effort.spend(1)
                if iban.is_valid(found[0], check_country=False):
                    yield Span(*found.span(), Value("ACCOUNT", found[0]))

    def _judge_digits(self, run: str) -> list[Span]:
        if _NO_PHONE.fullmatch(run):
            return []
        cards = list(self._cards(run)) if "card" in self._kinds else []
        if "phone" not in self._kinds or any(each.value.text == run for each in cards):
            return cards
        return cards + list(self._phones(run))

    def _cards(self, run: str) -> Iterator[Span]:
        for found in _CARD.finditer(run):
            from stdnum import luhn

            self._effort.spend(0.2)
            for text in (found[1] + (found[2] or ""), found[1]):
                digits = unicodedata.normalize("NFKC", "".join(_DIGITS.findall(text)))
                if _ISSUED.fullmatch(digits) and luhn.is_valid(digits):
                    yield Span(found.start(), found.start() + len(text), Value("CARD", text))
                    break

    def _phones(self, run: str) -> Iterator[Span]:
        from phonenumbers import Leniency, PhoneNumberMatcher

        # A country code or the American grouping marks a phone number, even one that nobody was given.
        is_international = run.lstrip("(").startswith(("+", "\uff0b"))
        is_marked = not _SIGNED_DECIMAL.match(run) if is_international else _AMERICAN.match(run)
        leniency = Leniency.POSSIBLE if is_marked else Leniency.VALID
        if _DIALLED_ABROAD.match(run):
            self._effort.spend(1 + len(run) / 16)
            for found in PhoneNumberMatcher(f" +{run[2:]}", None, Leniency.VALID):
                if found.start == 1:
                    yield Span(
                        0,
                        found.end,
                        Value("PHONE", run[: found.end], alias=str(found.number.national_number)),
                    )
        for region in (None, *self._regions) if is_international else self._regions:
            self._effort.spend(1 + len(run) / 16)
            for found in PhoneNumberMatcher(run, region, leniency):
                value = Value("PHONE", found.raw_string, alias=str(found.number.national_number))
                yield Span(found.start, found.end, value)
                if found.raw_string == run:
                    return


@functools.cache
def _iban_shape(country: str) -> re.Pattern[str] | None:
    """Each country's have one length, which tells where a number ends and the next word begins."""
    from stdnum import numdb

    layout = numdb.get("iban").info(country)[0][1].get("bban", "")
    length = sum(map(int, _DIGITS.findall(layout)))
    return re.compile(rf".{{4}}(?:{_GAP}?[A-Za-z0-9]){{{length}}}(?![A-Za-z0-9])") if length else None
