"""The commands that a report gives for pasting. Each starts from the audit's own settings."""

from dataclasses import dataclass
from pathlib import Path

from jaguar_utils.auditing.audit import Audit
from jaguar_utils.models.exported import ExportedModel
from jaguar_utils.runtime.shell import command_line

SETTINGS = "audit-settings.yml"


@dataclass(frozen=True)
class Commands:
    """Commands that start from the audit's settings. `folder` holds those, and commands call it `shown`."""

    audit: Audit
    folder: Path
    shown: Path

    def unused(self, name: str) -> str:
        """A new folder's path."""
        candidate = name
        number = 1
        while (self.folder / candidate).exists():
            number += 1
            candidate = f"{name}-{number}"
        return (self.shown / candidate).as_posix()

    def run(self, command: str, *words: str) -> str:
        return command_line("jaguar", command, (self.shown / SETTINGS).as_posix(), *words)

    @property
    def exported(self) -> bool:
        """Whether any model is a file of vectors."""
        return any(isinstance(model, ExportedModel) for model in self.audit.models)

    def _with_flags(self, *words: str) -> list[str]:
        """These options, and those of the audit that are no settings."""
        options = list(words)
        if self.audit.controls and "--controls" not in words:
            options.append("--controls")
        if self.audit.side and "--side" not in words:
            options += ["--side", self.audit.side]
        return options

    def again(self, *words: str, out: str = "") -> str:
        """Repeat the audit, with these options too. A function that was given in Python must come from a file."""
        if not all(self.audit.sources.values()) and "--models" not in words:
            words += ("--models", "model.py:embed")
        return self.run("audit", *self._with_flags(*words), "--out", out or self.shown.as_posix())

    def export(self, *words: str) -> str:
        return self.run("export", *self._with_flags(*words), "--out", self.unused("export"))

    @property
    def correct_masks(self) -> list[str]:
        folder = self.unused("corrected-masks")
        return [self.run("masks", "--out", folder), self.again("--masks", folder)]
