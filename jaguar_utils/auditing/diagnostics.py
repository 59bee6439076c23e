"""Make the table of `diagnostics.csv`: show each model the variants, and measure it under each protocol."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaguar_utils.auditing import model_checks, photo_checks, verdicts
from jaguar_utils.auditing.measures import BACKGROUND, Columns, Measures, Scores, blur_agreement, mirror_measures
from jaguar_utils.auditing.verdicts import UNDETERMINED, VERDICTS
from jaguar_utils.imaging.variants import KeyedVariant, blurred_variants, mirrored_silhouette, variants
from jaguar_utils.measure.neighbours import confident_mistakes
from jaguar_utils.measure.protocols import Protocol, label_codes, protocols, verdict_protocol
from jaguar_utils.measure.pulls import Pastes, draw_pastes
from jaguar_utils.measure.statistics import Estimate
from jaguar_utils.measure.suspects import label_margins, label_suspects
from jaguar_utils.measure.swaps import Donors, draw_donors
from jaguar_utils.measure.time_gaps import matches_by_gap
from jaguar_utils.models.base import Model
from jaguar_utils.photos.collection import Photos
from jaguar_utils.photos.pastes import pasted_pictures
from jaguar_utils.photos.pictures import Pictures, background_swaps, mosaics
from jaguar_utils.runtime.issues import Issue, in_words, note
from jaguar_utils.runtime.parallel import progress

FORMAT = 2
# The variants that are queried against another variant's gallery.
GALLERIES = {
    "mirror": "foreground",
    "blurred_mirror": "blurred",
    "mirrored_silhouette": "silhouette",
    **dict.fromkeys(("pasted", "pasted_back", "own_scene", "stranger_scene"), "full"),
}
NEWER = ("blurred", "blurred_mirror", "uncropped", "pasted", "pasted_back")  # exported vectors may do without these
MIRRORED_SILHOUETTE = KeyedVariant(mirrored_silhouette, lambda: "mirrored_silhouette")


def _columns(names: str) -> list[str]:
    """A name that ends in ± is followed by its `_low` and `_high`."""
    return re.sub(r"(\w+)±", r"\1 \1_low \1_high", names).split()


COLUMNS = _columns("""
    model protocol kind score n_queries n_identities chance_map
    map_full± map_foreground± map_silhouette± map_bg_silhouette± map_inpainted±
    cmc_1± cmc_5 cmc_10 cmc_1_full± cmc_1_inpainted± chance_cmc_1 null_foreground null_inpainted
    bg_fg± bg_sil_fg± bg_fg_corrected± mirror_similarity± mirror_calibrated± mirror_query_ratio± danger_rate
    map_same_flank± map_cross_flank± map_opposite_flank± chance_same_flank chance_cross_flank chance_opposite_flank
    inpainter equalised n_trained_on batch_effect encounters_from n_inferred_sides n_copies
    lead_full± lead_foreground± lead_inpainted± scene_share± outline_share± flip_cost±
    scene_share_from relies_on flank_aware above_chance_full above_chance_foreground above_chance_inpainted
    animal_pull± scene_pull± cmc_1_stranger_scene± animals_needed map_blurred± pattern_share± flip_loss±
    blur_agreement n_cropped map_uncropped± cmc_1_uncropped± bg_fg_by_visit scene_share_by_visit needs_dates
    newcomer_auroc± newcomer_threshold baks± baus± known_as_new± newcomer_same_site± chance_same_site
    newcomer_auroc_foreground± newcomer_threshold_foreground baks_foreground± baus_foreground±
    known_as_new_foreground± newcomer_same_site_foreground± n_sharing_sites n_same_flank
""")
CONTROL_COLUMNS = _columns("""
    mirror_calibrated_silhouette± map_mosaic± swap_gap± scene_follow_rate± animal_follow_rate±
    chance_scene_follow swap_near_rate map_pasted_back± cmc_1_pasted_back±
""")
GAP_COLUMNS = _columns("model protocol variant gap n_identities top_match± chance")


def _flatten(columns: Columns) -> dict[str, Any]:
    row: dict[str, Any] = {}
    for name, value in columns.items():
        row |= value.columns(name) if isinstance(value, Estimate) else {name: value}
    return row


def _row_issues(row: Mapping[str, Any], model: Model, photos: Photos, protocol: Protocol) -> Iterator[Issue]:
    """For the `notes` column: why a quantity in this row is empty, or should not be trusted."""
    yield from photo_checks.no_background(photos)
    yield from photo_checks.no_flanks(photos, protocol)
    yield from model_checks.training_overlap(photos, model)
    yield from model_checks.unstable_batches(model.name, row["batch_effect"])
    if not verdicts.above_chance(row):
        yield note("at_chance", has_backgrounds=photos.has_backgrounds)
    yield from photo_checks.doubtful_labels(photos, protocol.name)
    if pd.isna(row["mirror_calibrated"]):
        yield note("no_calibrated_mirror")
    if math.isnan(row.get("scene_follow_rate", 0)):
        yield note("no_follow_rates")
    if photos.study.precision == "mixed":
        yield note("mixed_precision")


def pastes_of(photos: Photos) -> Pastes:
    """One draw serves every protocol, since each picture costs a pass of every model."""
    available = protocols(photos.table)
    judged = verdict_protocol(available)
    return draw_pastes(judged if judged.animals >= verdicts.MIN_IDENTITIES else available["paper"], photos.study.seed)


def pictures_shown(
    photos: Photos, controls: bool, silhouettes: bool = False
) -> tuple[dict[str, Pictures], Donors | None]:
    """The variants to show each model, except those that these photos do not allow, and who lends swapped scenes."""
    study = photos.study
    wanted = variants(study) | blurred_variants(study)
    if controls or silhouettes:
        wanted["mirrored_silhouette"] = MIRRORED_SILHOUETTE
    pictures = {name: Pictures(photos, variant) for name, variant in wanted.items()}
    if photos.cropped:
        pictures["uncropped"] = Pictures(photos.uncropped, wanted["full"])
    if not photos.has_backgrounds:
        return {name: shown for name, shown in pictures.items() if name not in BACKGROUND}, None
    pastes = pastes_of(photos)
    if len(pastes.animal):
        pictures["pasted"] = pasted_pictures(photos, pastes.animal, pastes.scene)
    if not controls:
        return pictures, None
    donors = draw_donors(verdict_protocol(protocols(photos.table)), study.seed)
    pictures["own_scene"] = background_swaps(photos, donors.own)
    pictures["stranger_scene"] = background_swaps(photos, donors.stranger)
    pictures["pasted_back"] = background_swaps(photos, range(len(photos)))
    pictures["mosaic"] = mosaics(photos)
    return pictures, donors


def _scores(model: Model, pictures: Mapping[str, Pictures]) -> tuple[Scores, Columns]:
    """Each variant's scores, and the columns that describe the model itself."""
    has_newer = all(model.can_embed(pictures[name]) for name in pictures if name in NEWER)
    wanted = [name for name in pictures if has_newer or name not in NEWER]
    names = progress(wanted, f"{model.name}, all variants", unit="variant")
    features = {name: model.embed(pictures[name]) for name in names}
    scores = {name: model.score(features[name], features[GALLERIES.get(name, name)]) for name in features}
    model_checks.refuse_tied(model, features)
    return scores, {"batch_effect": features["full"].batch_effect}


def measure_scores(model: Model, scores: Scores, photos: Photos, donors: Donors | None, **known: Any) -> list[Columns]:
    """One row for each protocol that the photos allow. Each gets the `known` columns, and a table `by_identity`."""
    described = {
        "model": model.name,
        "kind": model.kind,
        "score": model.unit,
        "inpainter": photos.study.inpainter,
        "equalised": photos.study.equalise,
        "n_trained_on": len(model_checks.seen_rows(photos, model)) if model.seen else math.nan,
        "encounters_from": photos.encounters_from,
        "n_inferred_sides": photos.inferred_sides,
        "n_copies": photos.copies,
        "n_cropped": photos.cropped,
        "above_chance_inpainted": False,
        "needs_dates": False,
        "format_version": FORMAT,
    }
    mirror_columns, mirror_values = mirror_measures(scores, photos)
    common = dict.fromkeys(COLUMNS, math.nan) | described | known | _flatten(mirror_columns)
    if "blurred" in scores:
        common["blur_agreement"] = blur_agreement(scores, photos)
    pastes = pastes_of(photos)

    def measure(protocol: Protocol, of_scene: Protocol, scene_matches: bool = False) -> Columns:
        measures = Measures(scores, photos, protocol)
        measures.retrieval()
        measures.shares()
        measures.newcomers(photos.sites)
        if "pasted" in scores:
            measures.pulls(
                pastes, of_scene, scene_matches or verdicts.matches_in_scenes(common | _flatten(measures.columns))
            )
        if donors:
            measures.swap(donors)
        return common | _flatten(measures.columns) | {"by_identity": pd.DataFrame(measures.by_identity | mirror_values)}

    available = protocols(photos.table)
    judged = verdict_protocol(available)
    rows: dict[str, Columns] = {}
    for name, protocol in progress(available.items(), f"{model.name}, measuring", unit="protocol"):
        # An animal that comes to a new site meets the resident's photos from that site.
        if name == "cross_site":
            rows[name] = measure(protocol, judged, verdicts.matches_in_scenes(rows[judged.name]))
        else:
            rows[name] = measure(protocol, protocol)
    if photos.encounters_from == "appearance" and judged.name != "paper" and photos.table["inferred_visit"].any():
        visits = replace(judged, groups=label_codes(photos.table["inferred_visit"]))
        other = measure(visits, visits)
        row = rows[judged.name]
        row.update(bg_fg_by_visit=other["bg_fg"], scene_share_by_visit=other["scene_share"])
        row["needs_dates"] = verdicts.readings_differ(row, other)

    stricter: list[Columns] = []
    for name, row in reversed(rows.items()):
        row |= verdicts.judge(row, stricter)
        issues = [
            verdicts.why_undetermined(row, stricter, verdict) for verdict in VERDICTS if row[verdict] == UNDETERMINED
        ]
        row["notes"] = " ".join(dict.fromkeys(in_words([*issues, *_row_issues(row, model, photos, available[name])])))
        stricter.insert(0, row)
    return stricter


class Diagnosis(NamedTuple):
    """`worst` holds each model's most confident mistakes on whole photos. It and `time_gaps` leave bursts out."""

    table: pd.DataFrame
    worst: dict[str, pd.DataFrame]
    suspects: pd.DataFrame
    identities: pd.DataFrame
    time_gaps: pd.DataFrame


def diagnose(models: Sequence[Model], photos: Photos, controls: bool = False, silhouettes: bool = False) -> Diagnosis:
    """Compute every diagnostic, as `audit` does, for models and photos that are already open.

    Parameters:
        models, photos: The results of `load_models` and `open_photos`.
        controls, silhouettes: Whether to add the controls, or of those only the flipped silhouettes.
    Returns:
        The `table` of `diagnostics.csv`, its `identities`, the `time_gaps` and the `suspects`; and as `worst`, each
        model's most confident mistakes.
    Example:
        >>> diagnose([model], photos).table["protocol"].tolist()
        ['paper', 'cross_encounter', 'cross_site']
    """
    judged = verdict_protocol(protocols(photos.table))
    pictures, donors = pictures_shown(photos, controls, silhouettes)
    rows = []
    worst = {}
    margins = []
    days = photos.days
    time_gaps = []
    for model in models:
        scores, known = _scores(model, pictures)
        measured = measure_scores(model, scores, photos, donors, **known)
        rows += measured
        worst[model.name] = confident_mistakes(scores["full"], photos.identities, judged.exclude)
        if not np.isnan(days).all():
            for variant in ("full", "foreground"):
                gaps = matches_by_gap(scores[variant], judged, days, photos.study.resamples, photos.study.seed)
                time_gaps += gaps.assign(model=model.name, protocol=judged.name, variant=variant).to_dict("records")
        # The suspects of a model that cannot match would be noise.
        if any(row["protocol"] == judged.name and verdicts.above_chance(row) for row in measured):
            margins.append(label_margins([scores["full"], scores["foreground"]], photos.identities))
        del scores  # or its features would stay in memory beside the next model's
    columns = COLUMNS + CONTROL_COLUMNS if controls else COLUMNS
    table = pd.DataFrame(rows, columns=[*columns, "notes", "format_version"])
    parts = {(row["model"], row["protocol"]): row["by_identity"] for row in rows}
    identities = pd.concat(parts, names=["model", "protocol", "identity"]).reset_index()
    suspects = label_suspects(margins, photos.identities)
    return Diagnosis(table, worst, suspects, identities, pd.DataFrame(time_gaps, columns=GAP_COLUMNS))
