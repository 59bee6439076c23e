"""What to do next, worked out from an audit's results, each step with commands to paste."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count as counting
from pathlib import Path

from jaguar_utils.auditing import caveats
from jaguar_utils.auditing.audit import Audit
from jaguar_utils.auditing.verdicts import MIN_IDENTITIES, MOST, above_chance
from jaguar_utils.photos.source import ALPHA, FILE, REPLACED
from jaguar_utils.photos.validation import undetected_notes
from jaguar_utils.present.answers import Answers
from jaguar_utils.runtime.errors import count, listed

FEW = 10  # animals
SETTINGS = "audit-settings.yml"
SUSPECT = 2.0  # the score, in standard deviations, from which a label is worth a look
PAINT = (
    "The first command writes each mask as a PNG file. In any image editor, paint the animal white and everything else "
    "black, and save the file under the same name. The second command audits again with your masks."
)


@dataclass(frozen=True)
class Advice:
    """`link` is a place in the report or beside it, with what to call it."""

    title: str
    why: list[str]
    commands: list[str]
    link: tuple[str, str] | None = None


@dataclass(frozen=True)
class Commands:
    """Commands that start from the audit's settings. `folder` holds those, and commands call it `shown`."""

    audit: Audit
    folder: Path
    shown: Path

    def unused(self, name: str) -> str:
        """A new folder's path."""
        names = (name if number == 1 else f"{name}-{number}" for number in counting(1))
        return (self.shown / next(one for one in names if not (self.folder / one).exists())).as_posix()

    def run(self, command: str, *words: str) -> str:
        return shlex.join(["jaguar", command, (self.shown / SETTINGS).as_posix(), *words])

    def again(self, *words: str, out: str = "") -> str:
        """Repeat the audit, with these options too. A function that was given in Python must come from a file."""
        audit, more = self.audit, [*words]
        if not all(audit.sources.values()) and "--models" not in words:
            more += ["--models", "model.py:embed"]
        more += ["--controls"] * (audit.controls and "--controls" not in words)
        more += ["--side", audit.side] if audit.side and "--side" not in words else []
        return self.run("audit", *more, "--out", out or self.shown.as_posix())

    @property
    def correct_masks(self) -> list[str]:
        folder = self.unused("corrected-masks")
        return [self.run("masks", "--out", folder), self.again("--masks", folder)]


def _about_the_photos(answers: Answers, commands: Commands) -> Iterator[Advice]:
    photos, suspects = answers.audit.photos, answers.audit.suspects
    made = not photos.table["mask_source"].isin([FILE, ALPHA, REPLACED]).all()
    if doubts := [*caveats.mask_notes(photos), *undetected_notes(photos.undetected)]:
        title = "Check the masks" if made else "Fix the doubtful masks"
        yield Advice(
            title, [*doubts, PAINT], commands.correct_masks, ("masks.html", "See the masks, doubtful ones first")
        )
    if photos.banners:
        crops = [word for edge in photos.banners for word in (f"--banner-{edge}", "auto")]
        yield Advice(
            "Crop the camera's banner", [n for n in photos.notes if "--banner-" in n], [commands.again(*crops)]
        )
    if answers.protocol == "paper":
        why = "Photos of one burst share a background and a pose, so these results are probably too good."
        how = "In your manifest, give each photo an `encounter` or a `date`. Five animals need two encounters each."
        yield Advice("Label the encounters", [why, how], [commands.again()])
    if (doubtful := int((suspects["score"] >= SUSPECT).sum())) and any(
        above_chance(row, "full") for row in answers.paper
    ):
        why = f"The models find another animal much closer than the labelled one in {count(doubtful, 'photo')}."
        why += " That may be the models' mistake and not yours, above all if they are weak."
        link = "#labels", "See them beside both animals"
        yield Advice(
            "Check some labels", [why, "Correct any that are wrong, and audit again."], [commands.again()], link
        )


def _try_a_matcher(answers: Answers, commands: Commands) -> Iterator[Advice]:
    if "sift" not in answers.audit.sources.values():
        why = "No model is clearly better than chance, even with bursts."
        few = answers.paper[0]["n_identities"] < FEW
        why += " With so few animals, even a good one may not be." if few else ""
        why += " If one is yours, check how its pictures are prepared."
        how = "`sift` needs no training, and shows whether the coats can be told apart."
        tried = commands.again("--models", "sift", out=commands.unused("sift"))
        yield Advice("Try a pattern matcher", [why, how], [tried])


def _add_controls(answers: Answers, commands: Commands) -> Iterator[Advice]:
    audit, rows = answers.audit, answers.rows
    unsure = (verdict.row for verdict in answers.verdicts if not verdict.certain or not verdict.cue)
    unclear = [row["model"] for row in unsure if above_chance(row, "inpainted")]
    if unclear and not audit.controls and rows[0]["n_identities"] >= MIN_IDENTITIES:
        why = [f"It is not certain how much the background counts for {listed(unclear)} when the animal is in view."]
        why.append("The controls paste each animal into another's background, and see which the model follows.")
        if any(source.endswith(".npy") for source in audit.sources.values()):
            why.append("Exported vectors need `jaguar export --controls` first.")
        yield Advice("Swap the backgrounds", why, [commands.again("--controls")])


def _train(answers: Answers, commands: Commands) -> Iterator[Advice]:
    networks, steps = [row for row in answers.rows if row["kind"] in ("pretrained", "supplied")], {}
    leaning = (row for row in networks if row["relies_on"] not in ("coat", "outline"))
    if names := [row["model"] for row in leaning if above_chance(row, "inpainted")]:
        steps["train on cut-outs"] = f"The background gives the animal away to {listed(names)}, so train without it."
    if names := [row["model"] for row in networks if row["flank_aware"] != "yes" and row["mirror_calibrated"] > MOST]:
        steps["turn flips off"] = (
            f"To {listed(names)}, a mirror image looks much like the photo itself. Training with flips teaches that. "
            "In your own code, remove `RandomHorizontalFlip` (in timm, set `hflip=0`)."
        )
    if steps:
        whole = ["--split", ""] if answers.audit.photos.study.split else []
        command = commands.run("train", *whole, "--method", "recommended", "--out", commands.unused("trained"))
        how = "This command trains a model on cut-outs and swapped backgrounds, with mirror images as other animals."
        yield Advice(", and ".join(steps).capitalize(), [*steps.values(), how], [command])


def _match_within_a_flank(answers: Answers, commands: Commands) -> Iterator[Advice]:
    best = max(answers.rows, key=lambda row: row["map_foreground"])
    same, opposite = best["map_same_flank"], best["map_opposite_flank"]
    if best["chance_same_flank"] < best["map_same_flank_low"] and best["map_opposite_flank_high"] < same:
        why = f"The mAP of {best['model']} is {same:.2f} within a flank, and {opposite:.2f} from one to the other."
        how = "Keep a catalogue for each side. These commands test each side alone."
        sides = [commands.again("--side", side, out=commands.unused(side)) for side in ("left", "right")]
        yield Advice("Match within a flank", [why, how], sides)


def advise(answers: Answers, commands: Commands) -> list[Advice]:
    """Faults in the input come first, since they may change everything else."""
    works = any(above_chance(row, variant) for row in answers.paper for variant in ("full", "foreground"))
    rules = [_add_controls, _train, _match_within_a_flank] if works else [_try_a_matcher]
    return [step for rule in (_about_the_photos, *rules) for step in rule(answers, commands)]
