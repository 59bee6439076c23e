"""What a set of photos cannot give, and why, in sentences that `check`, the report and the chapters share."""

import numpy as np
import pandas as pd

from jaguar_utils.auditing.verdicts import MIN_IDENTITIES
from jaguar_utils.data import sources
from jaguar_utils.data.photos import Photos
from jaguar_utils.measure.matrix import Matrix
from jaguar_utils.measure.protocols import GROUPED_BY, Protocol, protocols, verdict_protocol
from jaguar_utils.measure.retrieval import chance_precision
from jaguar_utils.models.base import Model
from jaguar_utils.runtime.errors import count

FEW_IDENTITIES = 10
MASKS = {
    sources.FILE: "masks from files",
    sources.ALPHA: "masks from alpha",
    sources.REPLACED: "masks replaced by the study",
    sources.NONE: "photos with no mask yet",
}
SERIOUS_FLAGS = {
    "nearly full": "The mask is nearly full",
    "probably inverted": "The mask is probably inverted",
    "no animal detected": "The mask is doubtful, with no animal detected,",
    "several animals": "The mask is doubtful, with several animals,",
}


def data_summary(photos: Photos) -> pd.DataFrame:
    """What was read, as a table of `quantity` and `value`."""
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
        "identities seen from both sides": (sided.groupby("identity")["side"].nunique() == 2).sum(),
        "encounters, inferred" if photos.inferred_encounters else "encounters": len(set(table["encounter"]) - {""}),
        "sites": len(set(table["site"]) - {""}),
    }
    for source, number in table["mask_source"].value_counts().sort_index().items() if photos.has_pixels else ():
        counts[MASKS.get(source, f"masks made by {source}")] = number
    return pd.DataFrame({"quantity": list(counts), "value": [int(value) for value in counts.values()]})


def why_no_background(photos: Photos) -> list[str]:
    """Why BG/FG is empty, if it is."""
    if photos.has_backgrounds:
        return []
    blank = f"{photos.table['blank_background'].sum():,} of {count(len(photos), 'photo')}"
    fix = "Use the photos as they were taken, with more scene round the animal than the dilation takes away."
    if photos.manifest.kaggle:
        fix = "The competition's second round erased them. Use the files of the first, jaguar-re-id."
    return [f"BG/FG cannot be measured: the background is blank in {blank}. {fix}"]


def _matchable(photos: Photos, exclude: Matrix) -> bool:
    return not np.isnan(chance_precision(photos.identities, exclude)).all()


def why_no_flanks(photos: Photos, protocol: Protocol) -> list[str]:
    """Why `map_same_flank` or `map_cross_flank` is empty under this protocol."""
    sides = photos.table["side"]
    if (sides == "").all():
        return ["Same-flank and cross-flank mAP cannot be measured: no photo's side is given."]
    apart = f" in different {GROUPED_BY[protocol.name]}s" if protocol.name in GROUPED_BY else ""
    cases = {
        f"Same-flank mAP cannot be measured: no identity shows one side twice{apart}.": protocol.same_flank(sides),
        f"Cross-flank mAP cannot be measured: no identity shows both sides{apart}.": protocol.cross_flank(sides),
    }
    return [why for why, exclude in cases.items() if not _matchable(photos, exclude)]


def _on_protocol(photos: Photos, name: str, protocol: Protocol | None) -> list[str]:
    column = GROUPED_BY.get(name)
    blank = int((photos.table[column] == "").sum()) if column else 0
    if protocol is None:
        why = f"no photo's {column} is given" if blank == len(photos) else f"no identity has two different {column}s"
        why += f", and {blank:,} of {count(len(photos), 'photo')} have none" * (0 < blank < len(photos))
        hint = " Encounters are inferred only if none is given." * (column == "encounter" and 0 < blank < len(photos))
        return [f"There is no {name} protocol: {why}.{hint}"]
    notes = []
    if idle := len(photos) - len(protocol.queries):
        cause = f", {blank:,} of them for want of a known {column}" if blank else ""
        notes.append(
            f"Under {name}, {idle:,} of {count(len(photos), 'photo')} cannot be matched and do not query{cause}."
        )
    if crowded := protocol.crowded_queries:
        notes.append(
            f"Under {name}, {crowded:,} of {count(len(protocol.queries), 'query', 'queries')} have another animal from "
            f"their own {column} in the gallery, which pulls the background's mAP down."
        )
    return notes


def sample_size_notes(photos: Photos) -> list[str]:
    """A warning for each protocol under which too few animals query for an interval to be trusted."""
    notes = []
    for name, protocol in protocols(photos.table).items():
        if (animals := len(set(photos.identities[protocol.queries]))) < FEW_IDENTITIES:
            effect = "there are no intervals" if animals == 1 else "the doubt is greater than the intervals show"
            notes.append(f"Under {name}, only {count(animals, 'identity', 'identities')} can be matched, so {effect}.")
    return notes


def seen_photos(photos: Photos, model: Model) -> int:
    """How many of these photos the model's record lists. A file that was saved anew is not recognised."""
    return sum(source.photo_digest in model.seen for source in photos.sources)


def training_overlap_notes(photos: Photos, model: Model) -> list[str]:
    """Warnings if the model is tested on photos that it has learned from, or on other pictures than it expects."""
    seen = seen_photos(photos, model)
    which = f"{seen:,} of these {count(len(photos), 'photo')}"
    notes = [f"{model.name} was trained or validated on {which}, which flatters it. Test it on others."] * bool(seen)
    if model.equalised not in (None, photos.study.equalise):
        notes.append(
            f"{model.name} was trained with `equalise: {str(model.equalised).lower()}`. Test it with that too."
        )
    return notes


def mask_notes(photos: Photos) -> list[str]:
    """Masks that nobody has checked, and masks that are probably wrong."""
    notes, made = [], photos.table["mask_source"][~photos.table["mask_source"].isin(["", *MASKS])]
    if bare := int((photos.table["mask_source"] == sources.NONE).sum()):
        notes.append(f"{photos.study.segmenter} will make the masks that are lacking, for {count(bare, 'photo')}.")
    if len(made):
        notes.append(f"{count(len(made), 'mask')} came from {made.iloc[0]}, unchecked. `jaguar masks` writes them out.")
    for flag, what in SERIOUS_FLAGS.items():
        if len(names := photos.table["name"][photos.table["flags"].str.contains(flag)]):
            notes.append(f"{what} in {count(len(names), 'photo')}, such as {names.iloc[0]}.")
    return notes


def measurable(photos: Photos) -> dict[str, bool]:
    """Whether these photos can give each diagnostic. `data_notes` says why not."""
    available, sides = protocols(photos.table), photos.table["side"]
    judged = verdict_protocol(available)
    return {
        "BG/FG": photos.has_backgrounds,
        "mirror similarity": True,
        "same-flank mAP": _matchable(photos, available["paper"].same_flank(sides)),
        "cross-flank mAP": _matchable(photos, available["paper"].cross_flank(sides)),
        "results without bursts (cross_encounter)": "cross_encounter" in available,
        "results across sites (cross_site)": "cross_site" in available,
        f"a verdict, which needs {MIN_IDENTITIES} identities that can be matched": photos.has_backgrounds
        and len(set(photos.identities[judged.queries])) >= MIN_IDENTITIES,
    }


def data_notes(photos: Photos) -> list[str]:
    """Everything that a reader of the results should know about the photos."""
    available = protocols(photos.table)
    notes = ["These photos are simulated, so the results say nothing of animals in the wild."] * photos.simulated
    notes += [*photos.notes, *mask_notes(photos), *why_no_background(photos)]
    if photos.has_backgrounds and (blank := int(photos.table["blank_background"].sum())):
        notes.append(f"The background is blank in {count(blank, 'photo')}, which distorts BG/FG a little.")
    for name in ("paper", *GROUPED_BY):
        notes += _on_protocol(photos, name, available.get(name))
    notes += sample_size_notes(photos)
    flanks = [why_no_flanks(photos, protocol) for protocol in available.values()]
    # A stricter protocol's reason is news only where it gives less than `paper` does.
    return [*notes, *flanks[0], *(why for stricter in flanks[1:] if len(stricter) > len(flanks[0]) for why in stricter)]
