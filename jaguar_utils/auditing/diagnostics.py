"""Compute the table of `diagnostics.csv`: mAP on each variant, BG/FG, and the mirror measures."""

import math
from collections.abc import Mapping, Sequence, Sized
from typing import Any, NamedTuple

import pandas as pd

from jaguar_utils.auditing import caveats, model_checks, verdicts
from jaguar_utils.imaging.variants import KeyedVariant, mirrored_silhouette, variants
from jaguar_utils.measure import background, laterality
from jaguar_utils.measure.background import Donors, PermutationTest, clipped_share, corrected_ratio, rank_and_test
from jaguar_utils.measure.matrix import LazyMatrix, in_one_pass
from jaguar_utils.measure.neighbours import worst_queries
from jaguar_utils.measure.protocols import Protocol, protocols, verdict_protocol
from jaguar_utils.measure.retrieval import Ranking, ranking_step
from jaguar_utils.measure.statistics import Estimate, mean_interval, ratio_interval
from jaguar_utils.measure.suspects import label_margins, label_suspects
from jaguar_utils.models.base import Model
from jaguar_utils.photos.collection import Photos
from jaguar_utils.photos.pictures import Pictures, background_swaps, mosaics
from jaguar_utils.runtime.parallel import progress

Scores = Mapping[str, LazyMatrix]  # by variant
Tests = Mapping[str, PermutationTest]  # by variant
Rankings = Mapping[str, Ranking]
Columns = dict[str, Any]  # an `Estimate` becomes three columns: its value, `_low` and `_high`
ByIdentity = dict[str, pd.Series]  # the functions that take one add to it the values behind their columns

FORMAT = 1
ANIMAL = ("full", "foreground", "silhouette")
BACKGROUND = ("bg_silhouette", "inpainted")
# The variants that are queried against another variant's gallery.
GALLERIES = {"mirror": "foreground", "mirrored_silhouette": "silhouette", "own_scene": "full", "stranger_scene": "full"}
MIRRORED_SILHOUETTE = KeyedVariant(mirrored_silhouette, lambda: "mirrored_silhouette")


def _with_intervals(*names: str) -> list[str]:
    return [column for name in names for column in Estimate().columns(name)]


COLUMNS = [
    *("model", "protocol", "kind", "score", "n_queries", "n_identities", "chance_map"),
    *_with_intervals(*(f"map_{name}" for name in (*ANIMAL, *BACKGROUND))),
    *("cmc_1", "cmc_1_low", "cmc_1_high", "cmc_5", "cmc_10"),
    *_with_intervals("cmc_1_full", "cmc_1_inpainted"),
    *("chance_cmc_1", "null_foreground", "null_inpainted"),
    *_with_intervals("bg_fg", "bg_sil_fg", "bg_fg_corrected"),
    *_with_intervals("mirror_similarity", "mirror_calibrated", "mirror_query_ratio"),
    "danger_rate",
    *_with_intervals("map_same_flank", "map_cross_flank", "map_opposite_flank"),
    *("chance_same_flank", "chance_cross_flank", "chance_opposite_flank"),
    *("inpainter", "equalised", "n_trained_on", "batch_effect", "encounters_from", "n_inferred_sides", "n_copies"),
    *_with_intervals(*verdicts.ABOVE_CHANCE, "scene_share", "outline_share", "flip_cost"),
    *("scene_share_from", "relies_on", "flank_aware"),
]
CONTROL_COLUMNS = [
    *_with_intervals(
        "mirror_calibrated_silhouette", "map_mosaic", "swap_gap", "scene_follow_rate", "animal_follow_rate"
    ),
    *("chance_scene_follow", "swap_near_rate"),
]


def background_ratios(ap: Mapping[str, pd.Series], resamples: int, seed: int) -> dict[str, Estimate]:
    """BG/FG: mAP with the animal painted out, divided by mAP on the animal alone. BG+Sil/FG leaves the hole black.

    `ap` holds each variant's AP by identity.
    """
    return {
        "bg_fg": ratio_interval(ap["inpainted"], ap["foreground"], resamples, seed),
        "bg_sil_fg": ratio_interval(ap["bg_silhouette"], ap["foreground"], resamples, seed),
    }


def _rank(scores: Scores, photos: Photos, protocol: Protocol) -> tuple[Tests, dict[str, Ranking]]:
    """Rank by each variant's scores, which are computed once for all that they are needed for.

    The rankings are named after their variants, or for the cut-outs under a rule on flanks, after that rule.
    """
    flanks, tests, rankings = protocol.flanks(photos.table["side"]), {}, dict[str, Ranking]()
    further = {"foreground": flanks, "mirror": {"flipped": flanks["same_flank"]}}
    for name in (name for name in (*ANIMAL, *BACKGROUND, "mosaic", "mirror") if name in scores):
        rules = further.get(name, {})
        if name in (*ANIMAL, "inpainted"):
            tests[name], found = rank_and_test(scores[name], protocol, [*rules.values()], photos.study.seed)
        else:
            steps = (ranking_step(photos.identities, rule) for rule in (protocol.exclude, *rules.values()))
            found = [Ranking(photos.identities, one) for one in in_one_pass(scores[name], len(photos), *steps)]
        rankings |= zip((name, *rules), found, strict=True)
    return tests, rankings


def _mirror_columns(scores: Scores, photos: Photos, kept: ByIdentity) -> Columns:
    """These compare a photo with its own mirror image and with other animals, so no protocol changes them."""
    draws = photos.study.resamples, photos.study.seed
    table = laterality.mirror_table(scores["foreground"], scores["mirror"], photos.identities)
    columns: Columns = {"danger_rate": laterality.danger_rate(table)}
    columns["mirror_similarity"] = laterality.mirror_similarity(table, *draws)
    columns["mirror_calibrated"] = laterality.mirror_calibrated(table, *draws)
    kept["mirror_score"] = table["mirror"].groupby(table["identity"], sort=False).mean()
    kept["mirror_gap"], kept["own_gap"] = laterality.mirror_by_identity(table)
    if "mirrored_silhouette" in scores:
        outlines = laterality.mirror_table(scores["silhouette"], scores["mirrored_silhouette"], photos.identities)
        columns["mirror_calibrated_silhouette"] = laterality.mirror_calibrated(outlines, *draws)
        kept["mirror_gap_silhouette"], kept["own_gap_silhouette"] = laterality.mirror_by_identity(outlines)
    return columns


def _retrieval_columns(ranked: Rankings, photos: Photos, protocol: Protocol, kept: ByIdentity) -> Columns:
    draws = photos.study.resamples, photos.study.seed
    measured = [name for name in (*ANIMAL, *BACKGROUND, "mosaic") if name in ranked]
    ap = {name: ranking.ap for name, ranking in ranked.items() if name != "flipped"}
    columns: Columns = {f"map_{name}": mean_interval(ap[name], *draws) for name in measured}
    columns["mirror_query_ratio"] = ratio_interval(ap["mirror"], ap["foreground"], *draws)
    columns |= {"n_queries": len(protocol.queries), "n_identities": len(ap["full"]), "chance_map": protocol.chance}
    hits = ranked["foreground"].hits((1, 5, 10))
    columns |= hits.mean().add_prefix("cmc_").to_dict()
    columns |= {"cmc_1": mean_interval(hits[1], *draws), "chance_cmc_1": protocol.chance_top_match}
    for name in {"full", "inpainted"} & {*ranked}:
        hits = ranked[name].hits([1])
        columns[f"cmc_1_{name}"] = mean_interval(hits[1], *draws)
    if photos.has_backgrounds:
        columns |= background_ratios(ap, *draws)
    for name in protocol.flanks(photos.table["side"]):
        kept[f"chance_{name}"] = ranked[name].chance
        columns |= {f"map_{name}": mean_interval(ap[name], *draws), f"chance_{name}": kept[f"chance_{name}"].mean()}
    kept |= {f"ap_{name}": ap[name] for name in sorted(ap)} | {"chance": ranked["full"].chance}
    return columns


def _enough_identities(kept: Sized, identities: Sized) -> bool:
    return len(kept) >= max(verdicts.MIN_IDENTITIES, len(identities) / 2)


def _flip_cost(scores: Scores, ranked: Rankings, photos: Photos, protocol: Protocol, kept: ByIdentity) -> Estimate:
    """The share of the cut-outs' mAP above chance that is lost when the query is flipped.

    Only photos that face the query's way are ranked. Otherwise a model that only notices the direction would lose too.
    """
    plain, flipped = ranked["same_flank"], ranked["flipped"]
    if not _enough_identities(plain.chance, ranked["foreground"].chance):
        exclude = laterality.exclude_far_photos(scores["foreground"], protocol.exclude)
        plain, flipped = (Ranking.of(scores[name], photos.identities, exclude) for name in ("foreground", "mirror"))
    kept["flip_loss"], kept["flip_lead"] = plain.ap - flipped.ap, plain.ap - plain.chance
    return clipped_share(kept["flip_loss"], kept["flip_lead"], photos.study.resamples, photos.study.seed)


def _share_columns(
    scores: Scores, ranked: Rankings, photos: Photos, protocol: Protocol, tests: Tests, kept: ByIdentity
) -> Columns:
    """Each variant's mAP above chance, and the shares of it that the background, the outline and a flip explain."""
    draws, animal = (photos.study.resamples, photos.study.seed), tests["foreground"]
    columns: Columns = {f"lead_{name}": one.above_chance(*draws) for name, one in tests.items()}
    columns["null_foreground"] = animal.null.mean()
    kept |= {f"null_{name}": one.null for name, one in tests.items()}
    if animal.clear(*draws):
        columns["outline_share"] = clipped_share(tests["silhouette"].excess, animal.excess, *draws)
        columns["flip_cost"] = _flip_cost(scores, ranked, photos, protocol, kept)
    if scene := tests.get("inpainted"):
        columns |= {"null_inpainted": scene.null.mean(), "bg_fg_corrected": corrected_ratio(scene, animal, *draws)}
        if animal.clear(*draws) or scene.clear(*draws):
            found = background.bounded_scene_share(tests["full"].excess, animal.excess, scene.excess, *draws)
            columns |= {"scene_share": found, "scene_share_from": "leads"} if pd.notna(found.value) else {}
    return columns


def _swap_columns(
    scores: Scores, photos: Photos, protocol: Protocol, tests: Tests, donors: Donors, kept: ByIdentity
) -> Columns:
    draws, whole = (photos.study.resamples, photos.study.seed), tests["full"]
    table = background.swap_table(scores["own_scene"], scores["stranger_scene"], protocol, donors)
    kept |= {f"ap_{name}_scene": table[name] for name in ("own", "stranger")} | dict(table.filter(like="follows_"))
    gap = table["own"] - table["stranger"]
    columns: Columns = {"swap_gap": mean_interval(gap, *draws, signed=True)}
    columns["swap_near_rate"] = donors.near[protocol.queries].mean()
    columns["chance_scene_follow"] = table["follows_by_chance"].mean()
    for name in ("scene", "animal"):
        columns[f"{name}_follow_rate"] = mean_interval(table[f"follows_{name}"].dropna(), *draws)
    # The formula for chance leaves out what bursts and ties add, which the whole photos' null has measured.
    found = clipped_share(gap, table["own"] - table["chance"] - (whole.null.mean() - protocol.chance), *draws)
    # This interval is used only if it is narrow, which with few identities it often is by luck.
    found = background.widened_share(found, 1 + 1 / max(1, len(table)))
    precise = not verdicts.too_wide(found.columns("share"), "share")
    if whole.clear(*draws) and _enough_identities(table, whole.observed) and precise:
        columns |= {"scene_share": found, "scene_share_from": "swap"}
    return columns


def _flatten(columns: Columns) -> dict[str, Any]:
    row: dict[str, Any] = {}
    for name, value in columns.items():
        row |= value.columns(name) if isinstance(value, Estimate) else {name: value}
    return row


def _notes(row: Mapping[str, Any], model: Model, photos: Photos, protocol: Protocol) -> str:
    """The `notes` column: why a quantity in this row is empty, or should not be trusted."""
    notes = caveats.why_no_background(photos) + caveats.why_no_flanks(photos, protocol)
    notes += caveats.training_overlap_notes(photos, model)
    notes += model_checks.batch_warnings(model.name, row["batch_effect"])
    if not verdicts.above_chance(row):
        notes.append("mAP on the animal alone is not clearly above chance, so ignore BG/FG and the other ratios.")
    if photos.has_backgrounds and pd.isna(row["bg_fg_corrected"]):
        notes.append("Corrected BG/FG is empty: mAP on the animal alone is not clearly above chance.")
    notes += caveats.label_notes(photos, protocol.name)
    if pd.isna(row["mirror_calibrated"]):
        notes.append("Calibrated mirror similarity is empty: a cut-out is no closer to itself than to other animals.")
    if math.isnan(row.get("scene_follow_rate", 0)):
        notes.append("The follow rates are empty: no swapped photo can match both its animal and its background's.")
    if photos.study.precision == "mixed":
        notes.append(caveats.MIXED)
    return " ".join(notes)


def pictures_shown(
    photos: Photos, controls: bool, silhouettes: bool = False
) -> tuple[dict[str, Pictures], Donors | None]:
    """The variants to show each model, except those that these photos do not allow, and who lends swapped scenes."""
    # One draw serves every protocol, since each costs two passes of every model.
    judged, swapping = verdict_protocol(protocols(photos.table)), controls and photos.has_backgrounds
    donors = background.draw_donors(judged, photos.study.seed) if swapping else None
    wanted = variants(photos.study) | ({"mirrored_silhouette": MIRRORED_SILHOUETTE} if controls or silhouettes else {})
    unmeasurable = () if photos.has_backgrounds else BACKGROUND
    pictures = {name: Pictures(photos, variant) for name, variant in wanted.items() if name not in unmeasurable}
    if donors:
        pictures["own_scene"] = background_swaps(photos, donors.own)
        pictures["stranger_scene"] = background_swaps(photos, donors.stranger)
        pictures["mosaic"] = mosaics(photos)
    return pictures, donors


def _scores(model: Model, pictures: Mapping[str, Pictures]) -> tuple[Scores, Columns]:
    """Each variant's scores, and the columns that describe the model itself."""
    names = progress(pictures, f"{model.name}, all variants", unit="variant")
    features = {name: model.embed(pictures[name]) for name in names}
    scores = {name: model.score(features[name], features[GALLERIES.get(name, name)]) for name in features}
    model_checks.refuse_tied(model, features)
    return scores, {"batch_effect": model_checks.batch_effect(model, pictures["full"], features["full"])}


def measure_scores(model: Model, scores: Scores, photos: Photos, donors: Donors | None, **known: Any) -> list[Columns]:
    """One row for each protocol that the photos allow. Each gets the `known` columns, and a table `by_identity`."""
    shared = dict.fromkeys(COLUMNS, math.nan) | {"model": model.name, "kind": model.kind, "score": model.unit}
    shared |= {"inpainter": photos.study.inpainter, "equalised": photos.study.equalise, "format_version": FORMAT}
    shared |= {"encounters_from": photos.encounters_from, "n_inferred_sides": photos.inferred_sides}
    shared |= {"n_copies": photos.copies}
    shared |= {"n_trained_on": caveats.seen_photos(photos, model)} if model.seen else {}
    mirrors: ByIdentity = {}
    shared |= _flatten(_mirror_columns(scores, photos, mirrors)) | known
    rows = []
    for protocol in progress(protocols(photos.table).values(), f"{model.name}, measuring", unit="protocol"):
        tests, ranked = _rank(scores, photos, protocol)
        kept: ByIdentity = {}
        columns = _retrieval_columns(ranked, photos, protocol, kept)
        columns |= _share_columns(scores, ranked, photos, protocol, tests, kept)
        columns |= _swap_columns(scores, photos, protocol, tests, donors, kept) if donors else {}
        row = shared | _flatten(columns) | {"protocol": protocol.name}
        row |= {"relies_on": verdicts.relies_on(row), "flank_aware": verdicts.flank_aware(row)}
        rows.append(row | {"notes": _notes(row, model, photos, protocol), "by_identity": pd.DataFrame(kept | mirrors)})
    return rows


class Diagnosis(NamedTuple):
    """`worst` holds each model's worst queries on whole photos, under the verdict's protocol."""

    table: pd.DataFrame
    worst: dict[str, pd.DataFrame]
    suspects: pd.DataFrame
    identities: pd.DataFrame


def diagnose(models: Sequence[Model], photos: Photos, controls: bool, silhouettes: bool = False) -> Diagnosis:
    """`silhouettes` adds the flipped silhouettes to `identities`, without the other controls."""
    judged = verdict_protocol(protocols(photos.table))
    (pictures, donors), rows, worst, margins = pictures_shown(photos, controls, silhouettes), [], {}, []
    for model in models:
        scores, known = _scores(model, pictures)
        rows += measure_scores(model, scores, photos, donors, **known)
        worst[model.name] = worst_queries(scores["full"], photos.identities, judged.exclude)
        margins.append(label_margins([scores["full"], scores["foreground"]], photos.identities))
        del scores  # or its features would stay in memory beside the next model's
    columns = COLUMNS + CONTROL_COLUMNS if controls else COLUMNS
    table = pd.DataFrame(rows, columns=[*columns, "notes", "format_version"])
    parts = {(row["model"], row["protocol"]): row["by_identity"] for row in rows}
    identities = pd.concat(parts, names=["model", "protocol", "identity"]).reset_index()
    return Diagnosis(table, worst, label_suspects(margins, photos.identities), identities)
