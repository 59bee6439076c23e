"""Compute the table of `diagnostics.csv`: mAP on each variant, BG/FG, and the mirror measures."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import pandas as pd

from jaguar_utils.auditing import model_checks, photo_checks, verdicts
from jaguar_utils.auditing.verdicts import UNDETERMINED, VERDICTS
from jaguar_utils.imaging.variants import KeyedVariant, blurred_variants, mirrored_silhouette, variants
from jaguar_utils.measure import laterality
from jaguar_utils.measure.background import clipped_share, corrected_ratio, rank_agreement
from jaguar_utils.measure.chance import PermutationTest, rank_and_test
from jaguar_utils.measure.matrix import LazyMatrix, in_one_pass
from jaguar_utils.measure.neighbours import worst_queries
from jaguar_utils.measure.protocols import Protocol, label_codes, protocols, verdict_protocol
from jaguar_utils.measure.pulls import Pastes, draw_pastes, pull_table
from jaguar_utils.measure.retrieval import Ranking, ranking_step
from jaguar_utils.measure.statistics import Estimate, animals_needed, mean_interval, ratio_interval
from jaguar_utils.measure.suspects import label_margins, label_suspects
from jaguar_utils.measure.swaps import Donors, draw_donors, swap_table
from jaguar_utils.models.base import Model
from jaguar_utils.photos.collection import Photos
from jaguar_utils.photos.pastes import pasted_pictures
from jaguar_utils.photos.pictures import Pictures, background_swaps, mosaics
from jaguar_utils.runtime.issues import Issue, in_words, note
from jaguar_utils.runtime.parallel import progress
from jaguar_utils.runtime.samples import evenly_spaced

Scores = Mapping[str, LazyMatrix]  # by variant
Columns = dict[str, Any]  # an `Estimate` becomes three columns: its value, `_low` and `_high`

FORMAT = 2
AGREEMENT_SAMPLE = 100  # photos
BACKGROUND = ("bg_silhouette", "inpainted")
RANKED = (
    "full",
    "foreground",
    "silhouette",
    *BACKGROUND,
    "blurred",
    "uncropped",
    "mosaic",
    "pasted_back",
)  # the variants that get an mAP
TESTED = ("full", "foreground", "silhouette", "inpainted", "blurred")  # those that are also tested against chance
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
""")
CONTROL_COLUMNS = _columns("""
    mirror_calibrated_silhouette± map_mosaic± swap_gap± scene_follow_rate± animal_follow_rate±
    chance_scene_follow swap_near_rate map_pasted_back± cmc_1_pasted_back±
""")


def background_ratios(ap: Mapping[str, pd.Series], resamples: int, seed: int) -> dict[str, Estimate]:
    """BG/FG: mAP with the animal painted out, divided by mAP on the animal alone. BG+Sil/FG leaves the hole black.

    `ap` holds each variant's AP by identity.
    """
    return {
        "bg_fg": ratio_interval(ap["inpainted"], ap["foreground"], resamples, seed),
        "bg_sil_fg": ratio_interval(ap["bg_silhouette"], ap["foreground"], resamples, seed),
    }


def _flatten(columns: Columns) -> dict[str, Any]:
    row: dict[str, Any] = {}
    for name, value in columns.items():
        row |= value.columns(name) if isinstance(value, Estimate) else {name: value}
    return row


def _mirror_measures(scores: Scores, photos: Photos) -> tuple[Columns, dict[str, pd.Series]]:
    """The columns, and each animal's values behind them. No protocol changes these, since nothing is ranked."""
    draws = photos.study.resamples, photos.study.seed
    table = laterality.mirror_table(scores["foreground"], scores["mirror"], photos.identities)
    columns = {
        "danger_rate": laterality.danger_rate(table),
        "mirror_similarity": laterality.mirror_similarity(table, *draws),
        "mirror_calibrated": laterality.mirror_calibrated(table, *draws),
    }
    by_identity = {"mirror_score": table["mirror"].groupby(table["identity"], sort=False).mean()}
    by_identity["mirror_gap"], by_identity["own_gap"] = laterality.mirror_by_identity(table)
    if "mirrored_silhouette" in scores:
        table = laterality.mirror_table(scores["silhouette"], scores["mirrored_silhouette"], photos.identities)
        columns["mirror_calibrated_silhouette"] = laterality.mirror_calibrated(table, *draws)
        by_identity["mirror_gap_silhouette"], by_identity["own_gap_silhouette"] = laterality.mirror_by_identity(table)
    return columns, by_identity


def _blur_agreement(scores: Scores, photos: Photos) -> float:
    """How alike the cut-outs are ranked with their pattern and without it."""
    some = list(evenly_spaced(range(len(photos)), AGREEMENT_SAMPLE))
    sharp, blurred = ([scores[name][row][some] for row in some] for name in ("foreground", "blurred"))
    return float(rank_agreement(sharp, blurred, photos.identities[some]).mean())


class _Measures:
    """One model's figures under one protocol. Each method adds to `columns`, and to the values `by_identity`."""

    def __init__(self, scores: Scores, photos: Photos, protocol: Protocol) -> None:
        """Rank by each variant's scores, which are computed once for all that they are needed for."""
        self.scores = scores
        self.protocol = protocol
        self.draws = photos.study.resamples, photos.study.seed
        self.columns: Columns = {"protocol": protocol.name}
        self.by_identity: dict[str, pd.Series] = {}
        self.tests: dict[str, PermutationTest] = {}
        self.ranked: dict[str, Ranking] = {}  # by variant, or for the cut-outs under a rule on flanks, by that rule
        self.flanks = protocol.flanks(photos.table["side"])
        further_rules = {"foreground": self.flanks}
        for name in filter(scores.__contains__, (*RANKED, "mirror")):
            rules = further_rules.get(name, {})
            if name in TESTED:
                self.tests[name], rankings = rank_and_test(
                    scores[name], protocol, list(rules.values()), photos.study.seed
                )
            else:
                steps = (ranking_step(photos.identities, rule) for rule in (protocol.exclude, *rules.values()))
                rankings = [
                    Ranking(photos.identities, ranks) for ranks in in_one_pass(scores[name], len(photos), *steps)
                ]
            self.ranked[name] = rankings[0]
            self.ranked |= zip(rules, rankings[1:], strict=True)

    def retrieval(self) -> None:
        """mAP and the top match on each variant, and their ratios."""
        columns = self.columns
        ap = {name: ranking.ap for name, ranking in self.ranked.items()}
        columns["n_queries"] = len(self.protocol.queries)
        columns["n_identities"] = len(ap["full"])
        columns["chance_map"] = self.protocol.chance
        columns["chance_cmc_1"] = self.protocol.chance_top_match
        for name in ap.keys() - {"mirror"}:
            columns[f"map_{name}"] = mean_interval(ap[name], *self.draws)
        columns["mirror_query_ratio"] = ratio_interval(ap["mirror"], ap["foreground"], *self.draws)
        columns |= self.ranked["foreground"].hits((5, 10)).mean().add_prefix("cmc_").to_dict()
        for name in ap.keys() & {"full", "foreground", "inpainted", "uncropped", "pasted_back"}:
            column = f"cmc_1_{name}".removesuffix("_foreground")
            columns[column] = mean_interval(self.ranked[name].hits([1])[1], *self.draws)
        if "inpainted" in ap:
            columns |= background_ratios(ap, *self.draws)
        for name in self.flanks:
            self.by_identity[f"chance_{name}"] = self.ranked[name].chance
            columns[f"chance_{name}"] = self.ranked[name].chance.mean()
        self.by_identity |= {f"ap_{name}": ap[name] for name in sorted(ap)}
        self.by_identity["chance"] = self.ranked["full"].chance

    def _flip_cost(self) -> None:
        """What a flipped query loses, beyond what it loses without its pattern, as a share of the mAP above chance.

        Only photos that face the query's way are ranked. Otherwise a model that notices only the direction would lose.
        """
        exclude = self.flanks["same_flank"]
        plain = self.ranked["same_flank"]

        def ranked(name: str) -> Ranking:
            return Ranking.of(self.scores[name], self.protocol.identities, exclude)

        if len(plain.ap) < max(verdicts.MIN_IDENTITIES, self.protocol.animals / 2):
            exclude = laterality.exclude_far_photos(self.scores["foreground"], self.protocol.exclude)
            plain = ranked("foreground")
        sharp = plain.ap - ranked("mirror").ap
        blurred = ranked("blurred").ap - ranked("blurred_mirror").ap
        lead = plain.ap - plain.chance
        self.by_identity.update(flip_loss=sharp, flip_loss_blurred=blurred, flip_lead=lead)
        self.columns["flip_cost"] = clipped_share(sharp - blurred, lead, *self.draws)
        self.columns["flip_loss"] = clipped_share(sharp, lead, *self.draws)

    def shares(self) -> None:
        """Each variant's mAP above chance, and how much of a cut-out's is its outline's, pattern's and flank's."""
        columns = self.columns
        for name, test in self.tests.items():
            columns[f"lead_{name}"] = test.above_chance(*self.draws)
            columns[f"above_chance_{name}"] = test.clear(*self.draws)
            columns[f"null_{name}"] = test.null.mean()
            self.by_identity[f"null_{name}"] = test.null
        if not columns["above_chance_foreground"]:
            return
        animal = self.tests["foreground"]
        columns["outline_share"] = clipped_share(self.tests["silhouette"].excess, animal.excess, *self.draws)
        if scene := self.tests.get("inpainted"):
            columns["bg_fg_corrected"] = corrected_ratio(scene, animal, *self.draws)
        if blurred := self.tests.get("blurred"):
            columns["pattern_share"] = clipped_share(animal.excess - blurred.excess, animal.excess, *self.draws)
            self._flip_cost()

    def pulls(self, pastes: Pastes, of_scene: Protocol, can_match: bool) -> None:
        """Animal against scene, in one picture. A share of two pulls that are only noise is left out."""
        columns = self.columns
        table = pull_table(self.scores["pasted"], pastes, self.protocol, of_scene)
        self.by_identity |= dict(table.rename(columns={"top_match": "cmc_1_stranger_scene"}))
        columns["cmc_1_stranger_scene"] = mean_interval(table["top_match"], *self.draws)
        for name in ("animal_pull", "scene_pull"):
            columns[name] = mean_interval(table[name], *self.draws, signed=True)
        if can_match:
            both = table["animal_pull"] + table["scene_pull"]
            columns["scene_share"] = clipped_share(table["scene_pull"], both, *self.draws)
            columns["scene_share_from"] = "swap"
            if len(table) >= verdicts.MIN_IDENTITIES:
                columns["animals_needed"] = animals_needed(table["scene_pull"], both, verdicts.PRECISION)

    def swap(self, donors: Donors) -> None:
        """What the background swap shows."""
        columns = self.columns
        table = swap_table(self.scores["own_scene"], self.scores["stranger_scene"], self.protocol, donors)
        self.by_identity.update(ap_own_scene=table["own"], ap_stranger_scene=table["stranger"])
        self.by_identity |= dict(table.filter(like="follows_"))
        gap = table["own"] - table["stranger"]
        columns["swap_gap"] = mean_interval(gap, *self.draws, signed=True)
        columns["swap_near_rate"] = donors.near[self.protocol.queries].mean()
        columns["chance_scene_follow"] = table["follows_by_chance"].mean()
        for name in ("scene", "animal"):
            columns[f"{name}_follow_rate"] = mean_interval(table[f"follows_{name}"].dropna(), *self.draws)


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
    mirror_columns, mirror_values = _mirror_measures(scores, photos)
    common = dict.fromkeys(COLUMNS, math.nan) | described | known | _flatten(mirror_columns)
    if "blurred" in scores:
        common["blur_agreement"] = _blur_agreement(scores, photos)
    pastes = pastes_of(photos)

    def measure(protocol: Protocol, of_scene: Protocol, scene_matches: bool = False) -> Columns:
        measures = _Measures(scores, photos, protocol)
        measures.retrieval()
        measures.shares()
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
    """`worst` holds each model's worst queries on whole photos, under the verdict's protocol."""

    table: pd.DataFrame
    worst: dict[str, pd.DataFrame]
    suspects: pd.DataFrame
    identities: pd.DataFrame


def diagnose(models: Sequence[Model], photos: Photos, controls: bool = False, silhouettes: bool = False) -> Diagnosis:
    """Compute every diagnostic, as `audit` does, for models and photos that are already open.

    Parameters:
        models, photos: The results of `load_models` and `open_photos`.
        controls, silhouettes: Whether to add the controls, or of those only the flipped silhouettes.
    Returns:
        The `table` of `diagnostics.csv`, its `identities`, the `suspects`, and each model's `worst` queries.
    Example:
        >>> diagnose([model], photos).table["protocol"].tolist()
        ['paper', 'cross_encounter', 'cross_site']
    """
    judged = verdict_protocol(protocols(photos.table))
    pictures, donors = pictures_shown(photos, controls, silhouettes)
    rows = []
    worst = {}
    margins = []
    for model in models:
        scores, known = _scores(model, pictures)
        measured = measure_scores(model, scores, photos, donors, **known)
        rows += measured
        worst[model.name] = worst_queries(scores["full"], photos.identities, judged.exclude)
        # The suspects of a model that cannot match would be noise.
        if any(row["protocol"] == judged.name and verdicts.above_chance(row) for row in measured):
            margins.append(label_margins([scores["full"], scores["foreground"]], photos.identities))
        del scores  # or its features would stay in memory beside the next model's
    columns = COLUMNS + CONTROL_COLUMNS if controls else COLUMNS
    table = pd.DataFrame(rows, columns=[*columns, "notes", "format_version"])
    parts = {(row["model"], row["protocol"]): row["by_identity"] for row in rows}
    identities = pd.concat(parts, names=["model", "protocol", "identity"]).reset_index()
    return Diagnosis(table, worst, label_suspects(margins, photos.identities), identities)
