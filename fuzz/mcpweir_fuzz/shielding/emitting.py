"""Write the policy of a campaign."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from mcpweir_core.findings.finding import Report
from mcpweir_core.text import visible
from mcpweir_fuzz.lab import Lab
from mcpweir_fuzz.operations import Operation
from mcpweir_fuzz.shielding import writing
from mcpweir_fuzz.shielding.drafting import drafted
from mcpweir_fuzz.shielding.journal import Journal
from mcpweir_policies.engine import Policy


class Emission:
    def __init__(self, path: Path, server: str) -> None:
        """Raises now, rather than after the campaign, if the file may not be written."""
        writing.check_replaceable(path)
        self.journal = Journal()
        self.told: list[str] = []  # for the terminal
        self._path = path
        self._server = server

    async def write(self, lab: Lab, operations: Sequence[Operation], report: Report, seconds: float) -> None:
        draft, calls = await drafted(lab, operations, self.journal, self._server, seconds)
        exceptions = ", apart from those that a rule denies" * any(
            each.keys["effect"] == "deny" for each in draft.of("rules")
        )
        opening = [
            f"Written by `mcpweir fuzz` with seed {report.summary['seed']}. Review it, and then "
            "fuzz again through the gateway, with another seed.",
            f"It admits all {calls:,} valid calls of the campaign{exceptions}.",
            *(f"The campaign was not complete: {each}" for each in report.errors),
        ]
        text = writing.as_yaml(draft, opening)
        with tempfile.TemporaryDirectory() as folder:  # what does not load must not replace what does
            (trial := Path(folder, self._path.name)).write_text(text, encoding="utf-8")
            Policy.load(trial)
        writing.save(self._path, text)
        closed = len(report.findings) - len(draft.open)
        self.told = [f"Wrote {self._path}, which closes {closed} of {len(report.findings)} findings."]
        self.told += [visible(f"Not closed: {case.check.rule.id}. {why}", 300) for case, why in draft.open]
        self.told += [visible(note, 300) for note in draft.notes]
