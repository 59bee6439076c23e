"""What to do next, worked out from an audit's results. The words are in `templates/advice.txt`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from jaguar_utils.auditing import photo_checks, trust
from jaguar_utils.auditing.verdicts import MIN_IDENTITIES, UNDETERMINED, VERDICTS, above_chance
from jaguar_utils.models.matchers.two_stage import TwoStageModel
from jaguar_utils.photos.validation import too_few
from jaguar_utils.present.answers import Answers
from jaguar_utils.present.commands import Commands
from jaguar_utils.present.templating import TEMPLATES, one_paragraph
from jaguar_utils.present.verdict_text import Verdict
from jaguar_utils.runtime.issues import Issue, in_words, of_kind
from jaguar_utils.runtime.model_names import CODE, VECTORS, model_file

SUSPECT = 2.0  # the score, in standard deviations, from which a label is worth a look
SUSPECTS = 8  # how many the report shows


@dataclass(frozen=True)
class Advice:
    """`kind` names the macro that gives its title and then its text, from the `facts`.

    `issues` are the audit's findings that it answers, and `first_for` the models whose next step it is.
    """

    kind: str
    commands: Sequence[str] = ()
    issues: Sequence[Issue] = ()
    facts: dict[str, Any] = field(default_factory=dict)
    first_for: Sequence[str] = ()

    def _words(self) -> list[str]:
        macro = getattr(TEMPLATES.get_template("advice.txt").module, self.kind)
        return str(macro(self)).strip().split("\n", maxsplit=1)

    @property
    def title(self) -> str:
        return self._words()[0]

    @property
    def text(self) -> str:
        return one_paragraph(" ".join([*in_words(self.issues), *self._words()[1:]]))


def _about_the_photos(answers: Answers, commands: Commands) -> Iterator[Advice]:
    audit = answers.audit
    if doubts := [*photo_checks.doubtful_masks(audit.photos), *of_kind(audit.issues, "undetected")]:
        yield Advice("masks", commands.correct_masks, doubts)
    for banner in of_kind(audit.issues, "banner_left"):
        options = [word for edge in banner.values["edges"] for word in (f"--banner-{edge}", "auto")]
        yield Advice("banner", [commands.again(*options)], [banner])
    if (audit.suspects["score"] >= SUSPECT).any():
        yield Advice("labels", facts={"shown": min(len(audit.suspects), SUSPECTS)})


def _best_usable(answers: Answers) -> Verdict | None:
    usable = [verdict for verdict in answers.verdicts if verdict.fitness in trust.USABLE]
    return max(usable, key=lambda one: (one.fitness == "use", one.row[trust.TOP_MATCH[one.variant]]), default=None)


def next_step(verdict: Verdict, answers: Answers) -> str:
    """The kind of the one thing to do next about this model."""
    row = verdict.row
    if row["needs_dates"]:
        return "dates"
    if verdict.fitness == "untested":
        return "encounters" if row["protocol"] == "paper" else "animals"
    if verdict.fitness in trust.USABLE:
        if verdict.variant == "foreground":
            return "cut_outs"
        return {"untested": "sites", "yes": "new_animals", "often": "new_animals"}.get(
            verdict.at_new_site, "known_cameras"
        )
    if _best_usable(answers):
        return "other_model"
    if not any(model.compare_some or isinstance(model, TwoStageModel) for model in answers.audit.models):
        return "matcher"
    if verdict.fitness == "unclear" or row["n_identities"] < photo_checks.FEW_IDENTITIES:
        return "animals"
    return "train" if answers.above_chance("foreground") else "by_eye"


def _animals_wanted(verdicts: Sequence[Verdict]) -> list[int]:
    """For each verdict that is undetermined for want of animals across encounters, how many would do."""
    reasons = [one.why_undetermined(name) for one in verdicts for name in VERDICTS if one.row[name] == UNDETERMINED]
    lacking = [issue.values for issue in of_kind(reasons, "needs_animals")]
    return [values["needed"] for values in lacking if values["protocol"] == "cross_encounter"]


def _step(kind: str, verdicts: Sequence[Verdict], answers: Answers, commands: Commands) -> Advice:
    """The advice of this kind, which is the next step for these models."""
    to_run = {
        "dates": commands.again(),
        "encounters": commands.again(),
        "sites": commands.again(),
        "cut_outs": commands.run("masks", "--out", commands.unused("masks")),
        "matcher": commands.again("--models", "sift", out=commands.unused("sift")),
        "train": commands.run("train", "--method", "recommended", "--out", commands.unused("trained")),
    }
    animals = answers.rows[0]["n_identities"]
    wanted = _animals_wanted(verdicts or answers.verdicts)  # the hardest of these questions must not set the number
    facts = {
        "verdicts": verdicts,
        "best": _best_usable(answers),
        "animals": animals,
        "needed": min(wanted, default=max(2 * animals, 2 * MIN_IDENTITIES)),
    }
    names = [verdict.row["model"] for verdict in verdicts]
    return Advice(kind, [to_run[kind]] if kind in to_run else [], facts=facts, first_for=names)


def _train_without_flips(answers: Answers) -> Iterator[Advice]:
    """Only for a file of weights. A user who names a checkpoint, or wraps one in a function, may train nothing."""
    files = {name: model_file(source) for name, source in answers.audit.sources.items()}
    weights = [name for name, file in files.items() if file and file.suffix not in (CODE, VECTORS)]
    blind = [row["model"] for row in answers.rows if row["flank_aware"] == "no" and above_chance(row)]
    if names := [name for name in blind if name in weights]:
        yield Advice("flips", facts={"models": names})


def _match_within_a_flank(answers: Answers, commands: Commands) -> Iterator[Advice]:
    best = max(answers.rows, key=lambda row: row["map_foreground"])
    table = answers.audit.photos.table
    sides = [side for side in ("left", "right") if not too_few(table["identity"][table["side"] == side])]
    if above_chance(best) and best["map_opposite_flank_high"] < best["map_same_flank"]:
        each_side = [commands.again("--side", side, out=commands.unused(side)) for side in sides]
        yield Advice("flank", each_side, facts={"row": best})


def advise(answers: Answers, commands: Commands) -> list[Advice]:
    """Each model's next step comes first, and then whatever else applies."""
    models_of: dict[str, list[Verdict]] = {}
    for verdict in answers.verdicts:
        models_of.setdefault(next_step(verdict, answers), []).append(verdict)
    if answers.protocol == "paper":
        models_of.setdefault("encounters", [])
    elif _animals_wanted(answers.verdicts):
        models_of.setdefault("animals", [])
    return [
        *(_step(kind, verdicts, answers, commands) for kind, verdicts in models_of.items()),
        *_about_the_photos(answers, commands),
        *_train_without_flips(answers),
        *_match_within_a_flank(answers, commands),
    ]
