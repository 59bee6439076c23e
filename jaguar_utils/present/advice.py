"""What to do next, worked out from an audit's results, each step with commands to paste."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from jaguar_utils.auditing import photo_checks
from jaguar_utils.auditing.audit import Audit
from jaguar_utils.auditing.verdicts import THIRD, above_chance
from jaguar_utils.photos.validation import too_few
from jaguar_utils.present.answers import Answers
from jaguar_utils.runtime.errors import count, listed
from jaguar_utils.runtime.issues import Issue, in_words, of_kind
from jaguar_utils.runtime.shell import command_line

SETTINGS = "audit-settings.yml"
SUSPECT = 2.0  # the score, in standard deviations, from which a label is worth a look
PAINT = (
    "The first command writes each mask as a PNG file. In any image editor, paint the animal white and everything else "
    "black, and save the file under the same name. The second command audits again with your masks."
)


@dataclass(frozen=True)
class Advice:
    """`issues` are the audit's findings that this step answers. `link` is an address, and what to call it."""

    title: str
    why: str
    commands: list[str]
    issues: Sequence[Issue] = ()
    link: tuple[str, str] | None = None

    @property
    def text(self) -> str:
        return " ".join([*in_words(self.issues), self.why]).strip()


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

    def again(self, *words: str, out: str = "") -> str:
        """Repeat the audit, with these options too. A function that was given in Python must come from a file."""
        options = list(words)
        if not all(self.audit.sources.values()) and "--models" not in words:
            options += ["--models", "model.py:embed"]
        if self.audit.controls and "--controls" not in words:
            options.append("--controls")
        if self.audit.side and "--side" not in words:
            options += ["--side", self.audit.side]
        return self.run("audit", *options, "--out", out or self.shown.as_posix())

    @property
    def correct_masks(self) -> list[str]:
        folder = self.unused("corrected-masks")
        return [self.run("masks", "--out", folder), self.again("--masks", folder)]


def _about_the_photos(answers: Answers, commands: Commands) -> Iterator[Advice]:
    audit = answers.audit
    if doubts := [*photo_checks.doubtful_masks(audit.photos), *of_kind(audit.issues, "undetected")]:
        title = "Check the masks" if of_kind(doubts, "masks_unchecked") else "Fix the doubtful masks"
        yield Advice(title, PAINT, commands.correct_masks, doubts, ("masks.html", "See the masks, doubtful ones first"))
    for banner in of_kind(audit.issues, "banner_left"):
        options = [word for edge in banner.values["edges"] for word in (f"--banner-{edge}", "auto")]
        yield Advice("Crop the camera's banner", "", [commands.again(*options)], [banner])
    if answers.protocol == "paper":
        yield Advice(
            "Label the encounters",
            "Photos of one burst share a background and a pose, so these results are probably too good. In your "
            "manifest, give each photo an `encounter` or a `date`. Five animals need two encounters each.",
            [commands.again()],
        )
    elif any(row["needs_dates"] for row in answers.rows):
        why = "Looks alone cannot tell a burst from a fixed camera here. Give each photo a `date` or an `encounter`."
        yield Advice("Date the photos", why, [commands.again()])
    if doubtful := int((audit.suspects["score"] >= SUSPECT).sum()):
        yield Advice(
            "Check some labels",
            f"The models find another animal much closer than the labelled one in {count(doubtful, 'photo')}. That may "
            "be the models' mistake and not yours, above all if they are weak. Correct any that are wrong in your own "
            "manifest or folders, and audit again.",
            [commands.again()],
            link=("#labels", "See them beside both animals"),
        )


def _try_a_matcher(answers: Answers, commands: Commands) -> Iterator[Advice]:
    if "sift" not in answers.audit.sources.values():
        few = answers.rows[0]["n_identities"] < photo_checks.FEW_IDENTITIES
        excuse = " With so few animals, even a good one may not be." if few else ""
        yield Advice(
            "Try a pattern matcher",
            f"No model is clearly better than chance, {answers.setting}.{excuse} If one is yours, check how its "
            "pictures are prepared. `sift` needs no training, and shows whether the coats can be told apart.",
            [commands.again("--models", "sift", out=commands.unused("sift"))],
        )


def _train(answers: Answers, commands: Commands) -> Iterator[Advice]:
    networks = [row for row in answers.rows if row["kind"] in ("pretrained", "supplied")]
    reasons = []
    if names := [row["model"] for row in networks if row["scene_share"] >= THIRD or row["relies_on"] == "scene"]:
        reasons.append(f"The background or the place counts for much with {listed(names)}.")
    blind = [row for row in networks if row["flank_aware"] == "no"]
    if blind:
        reasons.append(f"A flip of the pattern means little to {listed(row['model'] for row in blind)}.")
    if any(row["kind"] == "supplied" for row in blind):
        reasons.append("If you train with flips, remove `RandomHorizontalFlip` (in timm, set `hflip=0`).")
    if reasons:
        command = commands.run("train", "--method", "recommended", "--out", commands.unused("trained"))
        how = "This command trains a model on cut-outs and swapped backgrounds, with mirror images as other animals."
        yield Advice("Train a model on these animals", " ".join([*reasons, how]), [command])


def _match_within_a_flank(answers: Answers, commands: Commands) -> Iterator[Advice]:
    best = max(answers.rows, key=lambda row: row["map_foreground"])
    same = best["map_same_flank"]
    table = answers.audit.photos.table
    sides = [side for side in ("left", "right") if not too_few(table["identity"][table["side"] == side])]
    if above_chance(best) and best["map_opposite_flank_high"] < same:
        yield Advice(
            "Match within a flank",
            f"The mAP of {best['model']} is {same:.2f} within a flank, and {best['map_opposite_flank']:.2f} from one "
            "to the other. Keep a catalogue for each side. These commands test each side alone.",
            [commands.again("--side", side, out=commands.unused(side)) for side in sides],
        )


def advise(answers: Answers, commands: Commands) -> list[Advice]:
    """Faults in the input come first, since they may change everything else."""
    works = any(above_chance(row, variant) for row in answers.rows for variant in ("full", "foreground"))
    rules = [_train, _match_within_a_flank] if works else [_try_a_matcher]
    return [step for rule in (_about_the_photos, *rules) for step in rule(answers, commands)]
