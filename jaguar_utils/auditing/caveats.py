"""What a set of photos cannot measure, and why, in sentences that `check`, the report and the chapters share."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from jaguar_utils.auditing.preflight import left_out
from jaguar_utils.auditing.verdicts import MIN_IDENTITIES
from jaguar_utils.imaging import masks
from jaguar_utils.measure.matrix import Matrix
from jaguar_utils.measure.protocols import GROUPED_BY, Protocol, protocols, verdict_protocol
from jaguar_utils.measure.retrieval import chance_precision
from jaguar_utils.models.base import Model
from jaguar_utils.models.loading import missing_models
from jaguar_utils.photos import source as photo_source
from jaguar_utils.photos.collection import Photos
from jaguar_utils.runtime.errors import count
from jaguar_utils.runtime.issues import note
from jaguar_utils.runtime.model_names import split_label
from jaguar_utils.study.settings import Study

FEW_IDENTITIES = 10
BG_FG_DOUBT = 0.2  # the largest relative gap of `benchmarks/labels.py`, rounded up. The guide gives them all
SIMULATED = "These photos are simulated, so the results say nothing about real animals."
MIXED = "Mixed precision was requested, which can change the figures slightly."
GUESSED = (
    "Joining photos by their scenery lowers the background's mAP, and a missed burst raises it. So BG/FG may be too "
    f"high or too low, beyond its interval: on photos with known encounters, by up to {BG_FG_DOUBT:.0%} of its value."
)
PROTOCOL_WORDS = {
    "paper": "With all photos, bursts included",
    "cross_encounter": "With bursts left out",
    "cross_site": "Across sites",
}
MASK_SOURCES = {
    photo_source.FILE: "masks from files",
    photo_source.ALPHA: "masks from alpha",
    photo_source.REPLACED: "masks replaced by the study",
    photo_source.NONE: "photos with no mask yet",
}
SERIOUS_FLAGS = {
    "nearly full": "The mask is nearly full",
    "probably inverted": "The mask is probably inverted",
    masks.UNDETECTED: "The mask may be wrong, because no animal was detected,",
    masks.UNSURE: "The mask may be wrong, because the detector was unsure,",
    masks.SEVERAL: "The mask may be wrong, because there are several animals,",
    masks.OFF_THE_BOX: "The mask does not fit the detector's box",
    masks.UNLIKE: "The mask is unlike the others",
}


def protocol_words(photos: Photos) -> dict[str, str]:
    """What to call each protocol. Encounters that were guessed from appearance do not leave all bursts out."""
    guessed = {"cross_encounter": "Across inferred encounters"} if photos.encounters_from == "appearance" else {}
    return PROTOCOL_WORDS | guessed


def label_notes(photos: Photos, protocol: str) -> list[str]:
    """Warn of copies, and of inferred labels, on which the results under one protocol rest.

    Parameters:
        photos, protocol: The result of `open_photos`, and the name of one of their `protocols`.
    Returns:
        The warnings, if any.
    Example:
        >>> label_notes(photos, "cross_encounter")
        []
    """
    notes = []
    if photos.copies:
        copies = f"{photos.copies:,} of {count(len(photos), 'photo')}"
        notes.append(f"Copies of another photo can raise every mAP: {copies} here. Remove them, and run again.")
    if protocol == "cross_encounter" and photos.encounters_from == "dates":
        notes.append("The encounters were inferred from dates, so some bursts may remain.")
    if protocol == "cross_encounter" and photos.encounters_from == "appearance":
        notes.append(f"The encounters were inferred from how the photos look, so some bursts remain. {GUESSED}")
    if photos.inferred_sides:
        notes.append(f"The results by flank use model-labelled sides for {count(photos.inferred_sides, 'photo')}.")
    return notes


def data_summary(photos: Photos) -> pd.DataFrame:
    """Count the photos, identities, sides, encounters, sites and masks that were read.

    Parameters:
        photos: The result of `open_photos`.
    Returns:
        A table of `quantity` and `value`.
    Example:
        >>> data_summary(photos).head(2).to_numpy().tolist()
        [['photos', 32], ['identities', 4]]
    """
    table, per_identity = photos.table, photos.table["identity"].value_counts()
    sided = table[table["side"] != ""]
    counts = {
        "photos": len(table),
        "identities": len(per_identity),
        "fewest photos of an identity": per_identity.min(),
        "most photos of an identity": per_identity.max(),
        "photos of the left side": (table["side"] == "left").sum(),
        "photos of the right side": (table["side"] == "right").sum(),
        "photos of no known side": len(table) - len(sided),
        **({"photos whose side is model-labelled": photos.inferred_sides} if photos.inferred_sides else {}),
        "identities seen from both sides": (sided.groupby("identity")["side"].nunique() == 2).sum(),
        "encounters, inferred" if photos.inferred_encounters else "encounters": len(set(table["encounter"]) - {""}),
        "sites": len(set(table["site"]) - {""}),
    }
    for source, number in table["mask_source"].value_counts().sort_index().items() if photos.has_pixels else ():
        counts[MASK_SOURCES.get(source, f"masks made by {source}")] = number
    return pd.DataFrame({"quantity": list(counts), "value": [int(value) for value in counts.values()]})


def why_no_background(photos: Photos) -> list[str]:
    """Explain why BG/FG cannot be measured, if too many backgrounds are blank.

    Parameters:
        photos: The result of `open_photos`.
    Returns:
        One note, or none if BG/FG can be measured.
    Example:
        >>> why_no_background(photos)
        []
    """
    if photos.has_backgrounds:
        return []
    blank = f"{photos.table['blank_background'].sum():,} of {count(len(photos), 'photo')}"
    fix = "Use the photos as they were taken, with more background around the animal than `dilation` removes."
    if photos.manifest.kaggle:
        fix = "The competition's second round erased the backgrounds. Use the files of the first round, jaguar-re-id."
    return [f"BG/FG cannot be measured: the background is blank in {blank}. {fix}"]


def _matchable(photos: Photos, exclude: Matrix) -> bool:
    return not np.isnan(chance_precision(photos.identities, exclude)).all()


def why_no_flanks(photos: Photos, protocol: Protocol) -> list[str]:
    """Explain why same-flank or cross-flank mAP cannot be measured.

    Parameters:
        photos, protocol: The photos, and one of their `protocols`.
    Returns:
        The reasons, or none if both can be measured.
    Example:
        >>> why_no_flanks(photos, protocols(photos.table)["paper"])
        []
    """
    sides = photos.table["side"]
    if (sides == "").all():
        why = "no photo's side (left or right) is given"
        if photos.sides_pending:
            return [f"Same-flank and cross-flank mAP will depend on inferred sides, since {why}."]
        return [f"Same-flank and cross-flank mAP cannot be measured: {why}."]
    apart = f" in different {GROUPED_BY[protocol.name]}s" if protocol.name in GROUPED_BY else ""
    words = protocol_words(photos)[protocol.name]
    cases = (("same", "the same side twice", protocol.same_flank), ("cross", "both sides", protocol.cross_flank))
    return [
        f"{words}, {kind}-flank mAP cannot be measured: no animal shows {shown}{apart}."
        for kind, shown, rule in cases
        if not _matchable(photos, rule(sides))
    ]


def one_flank_notes(photos: Photos) -> list[str]:
    """Warn that two identities may be one animal, if each is seen from one side and both sides occur.

    Parameters:
        photos: The result of `open_photos`.
    Returns:
        One note, or none.
    Example:
        >>> one_flank_notes(photos)
        []
    """
    sided = photos.table[photos.table["side"] != ""]
    if sided["side"].nunique() < 2 or sided.groupby("identity")["side"].nunique().max() > 1:
        return []
    return ["Here each identity is seen from one side only, so two identities may be the two flanks of one animal."]


def _protocol_notes(photos: Photos, name: str, protocol: Protocol | None) -> list[str]:
    """Why the protocol is not available, or else which photos it cannot use."""
    column, words, total = GROUPED_BY.get(name), protocol_words(photos)[name], count(len(photos), "photo")
    blank = int((photos.table[column] == "").sum()) if column else 0
    if protocol is None:
        why = f"no photo's {column} is given" if blank == len(photos) else f"no animal has two different {column}s"
        if 0 < blank < len(photos):
            why += f", and the {column} is blank in {blank:,} of {total}"
            why += ". Encounters are inferred only if all of them are blank" if column == "encounter" else ""
        return [f"There are no results {words.lower()}: {why}."]
    notes = []
    if unmatched := len(photos) - len(protocol.queries):
        cause = f" The {column} is not known for {blank:,} of them." if blank else ""
        notes.append(f"{words}, {unmatched:,} of {total} cannot be queries, as they have no possible match.{cause}")
    if crowded := protocol.crowded_queries:
        queries = f"{crowded:,} of {count(len(protocol.queries), 'query', 'queries')}"
        notes.append(f"{words}, {queries} share their {column} with another animal, which lowers the background's mAP.")
    return notes


def sample_size_notes(photos: Photos) -> list[str]:
    """Warn of each protocol that can match fewer than ten animals, which makes the intervals too narrow.

    Parameters:
        photos: The result of `open_photos`.
    Returns:
        One note for each such protocol.
    Example:
        >>> sample_size_notes(photos)[1]
        'With bursts left out, only 4 animals can be matched, so treat the figures and their intervals as rough.'
    """
    notes, words = [], protocol_words(photos)
    for name, protocol in protocols(photos.table).items():
        if (animals := len(set(photos.identities[protocol.queries]))) < FEW_IDENTITIES:
            effect = "there are no intervals" if animals == 1 else "treat the figures and their intervals as rough"
            notes.append(f"{words[name]}, only {count(animals, 'animal')} can be matched, so {effect}.")
    return notes


def seen_photos(photos: Photos, model: Model) -> int:
    """Count the photos that the model was trained or validated on. A file that was saved again is not recognised."""
    return sum(source.photo_digest in model.seen for source in photos.sources)


def training_overlap_notes(photos: Photos, model: Model) -> list[str]:
    """Warn if a model is tested on its own training photos, or with another `equalise` than it was trained with.

    Parameters:
        photos, model: The test photos, and the model. Only one that was trained here records its photos.
    Returns:
        The warnings, if any.
    Example:
        >>> training_overlap_notes(photos, model)
        []
    """
    notes = []
    if seen := seen_photos(photos, model):
        which = f"{seen:,} of these {count(len(photos), 'photo')}"
        notes.append(f"{model.name} was trained or validated on {which}, so its scores are too high. Use other photos.")
    if model.equalised not in (None, photos.study.equalise):
        setting = f"`equalise: {str(model.equalised).lower()}`"
        notes.append(f"{model.name} was trained with {setting}. Test it with the same setting.")
    return notes


def mask_notes(photos: Photos) -> list[str]:
    """Notes on masks that are missing, unchecked or probably wrong."""
    notes, origins = [], photos.table["mask_source"]
    if missing := int((origins == photo_source.NONE).sum()):
        notes.append(f"{photos.study.segmenter} will make the missing masks, for {count(missing, 'photo')}.")
    if len(made := origins[~origins.isin(["", *MASK_SOURCES])]):
        notes.append(f"{count(len(made), 'mask')} came from {made.iloc[0]}, and nobody has checked them.")
    for flag, what in SERIOUS_FLAGS.items():
        if len(names := photos.table["name"][photos.table["flags"].str.contains(flag)]):
            notes.append(f"{what} in {count(len(names), 'photo')}, such as {names.iloc[0]}.")
    return notes


def other_animal_notes(photos: Photos) -> list[str]:
    """Warn that a scene is not empty where the detector saw a second animal in it.

    Parameters:
        photos: The result of `open_photos`. The detector looks only at those whose masks were made here.
    Returns:
        One note, or none if it saw no second animal.
    Example:
        >>> other_animal_notes(photos)
        []
    """
    if not (crowded := int(photos.table["flags"].str.contains(masks.SEVERAL).sum())):
        return []
    return [
        f"A large second animal was detected in {crowded:,} of {count(len(photos), 'photo')}, and smaller ones are not "
        "counted. Only one animal is cut out, so the other's coat stays in the scene. If the two are often "
        "photographed together, that raises the scene's score."
    ]


def mask_warnings(photos: Photos) -> list[str]:
    """One sentence on doubtful masks and on photos with no animal, to go with a verdict."""
    doubtful = int(photos.table["flags"].str.contains("|".join(SERIOUS_FLAGS)).sum())
    said = [f"{doubtful:,} of {count(len(photos), 'mask')} may be wrong, which blurs the results"] if doubtful else []
    said += [
        f"{count(len(photos.undetected), 'photo')} showed no animal to the detector, and had to be left out"
    ] * bool(photos.undetected)
    return [f"{'. '.join(said)}. See masks.html."] if said else []


def measurable(photos: Photos) -> dict[str, str]:
    """Whether each diagnostic can be measured: `yes`, `no`, or `maybe` once labels are inferred. See `data_notes`."""
    available, sides, words = protocols(photos.table), photos.table["side"], protocol_words(photos)
    enough = len(set(photos.identities[verdict_protocol(available).queries])) >= MIN_IDENTITIES
    unmasked = (photos.table["mask_source"] == photo_source.NONE).any()
    pending = {"cross_encounter": unmasked and photos.study.infer_encounters and not photos.encounters_from}

    def answer(can: bool, may: bool = False) -> str:
        return "yes" if can else "maybe" if may else "no"

    return {
        "BG/FG": answer(photos.has_backgrounds),
        "mirror similarity": "yes",
        "same-flank mAP": answer(_matchable(photos, available["paper"].same_flank(sides)), photos.sides_pending),
        "cross-flank mAP": answer(_matchable(photos, available["paper"].cross_flank(sides)), photos.sides_pending),
        **{f"results {words[n].lower()} ({n})": answer(n in available, pending.get(n, False)) for n in GROUPED_BY},
        f"a verdict, which needs {MIN_IDENTITIES} animals that can be matched": answer(
            photos.has_backgrounds and enough
        ),
    }


def data_notes(photos: Photos) -> list[str]:
    """List everything about the photos that a reader of the results should know.

    Parameters:
        photos: The result of `open_photos`.
    Returns:
        The notes on masks, backgrounds, protocols, sample size and flanks.
    Example:
        >>> data_notes(photos.take(photos.table["side"] == "left"))[-1]
        'With all photos, bursts included, cross-flank mAP cannot be measured: no animal shows both sides.'
    """
    available = protocols(photos.table)
    notes = [SIMULATED] if photos.simulated else []
    notes += [*photos.notes, *mask_notes(photos), *why_no_background(photos)]
    if photos.has_backgrounds and (blank := int(photos.table["blank_background"].sum())):
        notes.append(f"The background is blank in {count(blank, 'photo')}, which distorts BG/FG a little.")
    notes += [note for name in PROTOCOL_WORDS for note in _protocol_notes(photos, name, available.get(name))]
    loosest, *stricter = (why_no_flanks(photos, protocol) for protocol in available.values())
    # A stricter protocol's reasons are given only if it can measure less than `paper` can.
    further = [why for reasons in stricter if len(reasons) > len(loosest) for why in reasons]
    few = sample_size_notes(photos)
    if len(few) == len(available) and len(endings := {note.partition(" only ")[2] for note in few}) == 1:
        few = [f"Only {endings.pop()}"]
    return [*notes, *few, *loosest, *further]


def model_notes(study: Study, models: Sequence[Model], photos: Photos | None = None) -> list[str]:
    """List what a reader should know about a study's models: which are left out, and how local ones were loaded.

    Parameters:
        study, models: The study, and the result of `load_models`.
        photos: If given, each model that was trained on some of them is named too.
    Returns:
        The notes, starting with the study's own `note`.
    Example:
        >>> model_notes(study.replace(note="A trial run."), [model])
        ['A trial run.']
    """
    notes = [str(note("study_note", text=study.note))] if study.note else []
    notes += [text for model in models if photos for text in training_overlap_notes(photos, model)]
    notes += [str(issue) for model in models for issue in model.issues]
    if absent := left_out(study, models):
        causes = missing_models(study.replace(models=absent))
        notes += [f"{name} is left out, as the study allows. {' '.join(causes.get(name, []))}" for name in absent]
    names = {label: name.casefold() for label, name in map(split_label, study.models)}
    if local := [model.name for model in models if names.get(model.name, model.name) in study.checkpoints]:
        notes.append(
            f"These models come from local folders, so may not have the published weights: {', '.join(local)}."
        )
    return notes
