"""How the demo's story looks in a terminal."""

import textwrap
from collections.abc import Sequence

from rich.console import Console
from rich.text import Text

from mcpweir_core.errors import OperatorError


class Transcript:
    def __init__(self) -> None:
        self._console = Console(highlight=False, markup=False, emoji=False, soft_wrap=True)
        self._chapters = 0

    def chapter(self, title: str) -> None:
        self._chapters += 1
        self._console.print(f"\n{self._chapters}. {title}", style="bold")

    def say(self, text: str, style: str = "") -> None:
        for line in text.splitlines():
            self._console.print(f"   {line}".rstrip(), style=style)

    def command(self, arguments: Sequence[str]) -> None:
        self.say(f"$ mcpweir {' '.join(arguments)}", "bold")

    def outcome(self, action: str, result: str, *, allowed: bool) -> None:
        verdict = Text("ok     ", "green") if allowed else Text("refused", "bold red")
        self._console.print(
            Text.assemble("   ", verdict, f"  {action:<32} ", Text(result, "cyan" if allowed else ""))
        )

    def finding(self, severity: str, check: str, message: str) -> None:
        self._console.print(
            Text.assemble("   ", Text(f"{severity:<8}", "bold red"), " ", Text(check, "bold"))
        )
        self.say(textwrap.fill(message, 100, initial_indent=" " * 9, subsequent_indent=" " * 9))


def expect(holds: bool, claim: str) -> None:
    """The demo tells only what happened, so it stops where that differs from its story."""
    if not holds:
        raise OperatorError(f"The demo expected that {claim}, but that did not happen.")
