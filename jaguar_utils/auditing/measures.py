"""One model's figures, from its scores on each variant: mAP, BG/FG, the mirror measures, shares and newcomers."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
from numpy.typing import ArrayLike

from jaguar_utils.auditing import verdicts
from jaguar_utils.auditing.trust import SUFFIX
from jaguar_utils.measure import laterality
from jaguar_utils.measure.background import clipped_share, corrected_ratio, rank_agreement
from jaguar_utils.measure.chance import PermutationTest, rank_and_test
from jaguar_utils.measure.matrix import LazyMatrix, in_one_pass
from jaguar_utils.measure.newcomers import choose_threshold, newcomer_auroc, newcomer_rates, newcomer_table
from jaguar_utils.measure.protocols import Protocol
from jaguar_utils.measure.pulls import Pastes, pull_table
from jaguar_utils.measure.retrieval import Ranking, ranking_step
from jaguar_utils.measure.statistics import Estimate, animals_needed, mean_interval, ratio_interval
from jaguar_utils.measure.swaps import Donors, swap_table
from jaguar_utils.photos.collection import Photos
from jaguar_utils.runtime.samples import evenly_spaced

Scores = Mapping[str, LazyMatrix]  # by variant
Columns = dict[str, Any]  # an `Estimate` becomes three columns: its value, `_low` and `_high`

AGREEMENT_SAMPLE = 100  # photos
BACKGROUND = ("bg_silhouette", "inpainted")
# The variants that get an mAP, and those that are also tested against chance.
RANKED = ("full", "foreground", "silhouette", *BACKGROUND, "blurred", "uncropped", "mosaic", "pasted_back")
TESTED = ("full", "foreground", "silhouette", "inpainted", "blurred")


def background_ratios(ap: Mapping[str, pd.Series], resamples: int, seed: int) -> dict[str, Estimate]:
    """BG/FG: mAP with the animal painted out, divided by mAP on the animal alone. BG+Sil/FG leaves the hole black.

    `ap` holds each variant's AP by identity.
    """
    return {
        "bg_fg": ratio_interval(ap["inpainted"], ap["foreground"], resamples, seed),
        "bg_sil_fg": ratio_interval(ap["bg_silhouette"], ap["foreground"], resamples, seed),
    }


def mirror_measures(scores: Scores, photos: Photos) -> tuple[Columns, dict[str, pd.Series]]:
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


def blur_agreement(scores: Scores, photos: Photos) -> float:
    """How alike the cut-outs are ranked with their pattern and without it."""
    some = list(evenly_spaced(range(len(photos)), AGREEMENT_SAMPLE))
    sharp, blurred = ([scores[name][row][some] for row in some] for name in ("foreground", "blurred"))
    return float(rank_agreement(sharp, blurred, photos.identities[some]).mean())


class Measures:
    """One model's figures under one protocol. Each method adds to `columns`, and to the values `by_identity`."""

    def __init__(self, scores: Scores, photos: Photos, protocol: Protocol) -> None:
        """Rank by each variant's scores, which are computed once for all that they are needed for."""
        self.scores = scores
        self.protocol = protocol
        self.draws = photos.study.resamples, photos.study.seed
        self.columns: Columns = {"protocol": protocol.name}
        self.columns["n_same_flank"] = protocol.same_flank_animals(photos.table["side"])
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

    def newcomers(self, sites: ArrayLike) -> None:
        """Whether a new animal would be noticed, and whom it would be taken for: on whole photos, and on cut-outs."""
        for variant, suffix in SUFFIX.items():
            table = newcomer_table(self.scores[variant], self.protocol, sites)
            self.columns[f"newcomer_auroc{suffix}"] = newcomer_auroc(table, *self.draws)
            self.columns[f"newcomer_threshold{suffix}"] = choose_threshold(table)
            at_sites = table.groupby("identity", sort=False)[["same_site", "chance_same_site"]].mean().dropna()
            self.columns["chance_same_site"] = at_sites["chance_same_site"].mean()
            self.columns["n_sharing_sites"] = len(at_sites)
            rates = dict(newcomer_rates(table, self.draws[1]), newcomer_same_site=at_sites["same_site"])
            for name, values in rates.items():
                self.by_identity[name + suffix] = values
                self.columns[name + suffix] = mean_interval(values, *self.draws)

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
