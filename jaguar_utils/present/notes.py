"""What a chapter says about its photos and models: the checks' findings as sentences, and a table of counts."""

from collections.abc import Sequence

import pandas as pd

from jaguar_utils.auditing import model_checks, photo_checks
from jaguar_utils.measure.protocols import Protocol
from jaguar_utils.models.base import Model
from jaguar_utils.photos.collection import Photos
from jaguar_utils.photos.inspection import ALPHA, FILE, NONE, REPLACED
from jaguar_utils.runtime.issues import in_words
from jaguar_utils.study.settings import Study

MASK_SOURCES = {
    FILE: "masks from files",
    ALPHA: "masks from alpha",
    REPLACED: "masks replaced by the study",
    NONE: "photos with no mask yet",
}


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
    table = photos.table
    per_identity = table["identity"].value_counts()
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
    if photos.has_pixels:
        for source, number in table["mask_source"].value_counts().sort_index().items():
            counts[MASK_SOURCES.get(source, f"masks made by {source}")] = number
    return pd.DataFrame({"quantity": list(counts), "value": [int(value) for value in counts.values()]})


def label_notes(photos: Photos, protocol: str) -> list[str]:
    """Warn of inferred labels on which the results under one protocol rest.

    Parameters:
        photos, protocol: The result of `open_photos`, and the name of one of their `protocols`.
    Returns:
        The warnings, if any.
    Example:
        >>> label_notes(photos, "cross_encounter")
        []
    """
    return in_words(photo_checks.doubtful_labels(photos, protocol))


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
    return in_words(photo_checks.no_background(photos))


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
    return in_words(photo_checks.no_flanks(photos, protocol))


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
    return in_words(photo_checks.one_flank_each(photos))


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
    return in_words(photo_checks.few_animals(photos))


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
    return in_words(model_checks.training_overlap(photos, model))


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
    return in_words(photo_checks.second_animals(photos))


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
    return in_words(photo_checks.check_photos(photos))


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
    return in_words(model_checks.check_study_models(study, models, photos))
