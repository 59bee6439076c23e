"""The functions and classes that chapters use. These names are stable, but the modules behind them may move."""

from jaguar_utils.auditing.comparisons import compare_models
from jaguar_utils.auditing.diagnostics import diagnose
from jaguar_utils.auditing.explanation import explain
from jaguar_utils.auditing.fill_artefacts import detect_holes, fill_artefacts
from jaguar_utils.auditing.keypoint_check import check_keypoints
from jaguar_utils.auditing.occlusion import occlusion_map
from jaguar_utils.curation.opening import open_masks, open_photos
from jaguar_utils.curation.splits import split_photos
from jaguar_utils.imaging.frames import Frame
from jaguar_utils.imaging.inpaint import inpaint, load_inpainter
from jaguar_utils.imaging.masks import convex_hull, dilate, iou, solidity
from jaguar_utils.imaging.segment import load_segmenter
from jaguar_utils.imaging.variants import variants, without_pattern
from jaguar_utils.measure.background import clipped_share, corrected_ratio, rank_agreement
from jaguar_utils.measure.chance import permutation_test
from jaguar_utils.measure.correlation import spearman_bootstrap
from jaguar_utils.measure.laterality import (
    danger_rate,
    mirror_band,
    mirror_by_identity,
    mirror_calibrated,
    mirror_similarity,
    mirror_table,
)
from jaguar_utils.measure.neighbours import hard_cases, near_duplicates, neighbours_kept
from jaguar_utils.measure.newcomers import choose_threshold, newcomer_auroc, newcomer_rates, newcomer_table
from jaguar_utils.measure.protocols import protocols
from jaguar_utils.measure.pulls import draw_pastes, pull_table
from jaguar_utils.measure.retrieval import (
    ap_by_identity,
    average_precision,
    chance_precision,
    cmc,
    cmc_by_identity,
    frequency_tiers,
    identity_balanced_map,
    per_identity,
)
from jaguar_utils.measure.statistics import Estimate, mean_interval, mean_over_seeds, ratio_interval
from jaguar_utils.measure.suspects import label_margins, label_suspects
from jaguar_utils.measure.swaps import draw_donors, swap_table
from jaguar_utils.measure.time_gaps import matches_by_gap
from jaguar_utils.models.baselines import planted_models
from jaguar_utils.models.loading import load_models, missing_models
from jaguar_utils.models.trained import lorentz_points
from jaguar_utils.photos.frame_stats import perceptual_hash
from jaguar_utils.photos.pastes import pasted_pictures
from jaguar_utils.photos.pictures import Pictures, background_swaps, mosaics, sham_holes
from jaguar_utils.present.examples import example_photo
from jaguar_utils.present.explanation_plot import explanation_plot
from jaguar_utils.present.model_plots import arrow_plot, bg_fg_bars, mirror_bars, model_scatter_plot
from jaguar_utils.present.notes import (
    data_notes,
    data_summary,
    label_notes,
    model_notes,
    one_flank_notes,
    other_animal_notes,
    sample_size_notes,
    training_overlap_notes,
    why_no_background,
    why_no_flanks,
)
from jaguar_utils.present.page import Page
from jaguar_utils.present.photo_plots import draw_keypoints, draw_outline, flank_bars, highlight, picture_grid
from jaguar_utils.present.records import recorded_results, records
from jaguar_utils.present.seaborn_plots import long_form, render_plot
from jaguar_utils.present.training_plots import loss_curves, poincare_plot
from jaguar_utils.present.umap_explorer import explore_layout, layout_plot, umap_layout
from jaguar_utils.present.verdict_text import verdict_notes
from jaguar_utils.study.loading import load_study
from jaguar_utils.train.training import augmented_views, train, why_no_method, why_no_training

__all__ = [
    "Estimate",
    "Frame",
    "Page",
    "Pictures",
    "ap_by_identity",
    "arrow_plot",
    "augmented_views",
    "average_precision",
    "background_swaps",
    "bg_fg_bars",
    "chance_precision",
    "check_keypoints",
    "choose_threshold",
    "clipped_share",
    "cmc",
    "cmc_by_identity",
    "compare_models",
    "convex_hull",
    "corrected_ratio",
    "danger_rate",
    "data_notes",
    "data_summary",
    "detect_holes",
    "diagnose",
    "dilate",
    "draw_donors",
    "draw_keypoints",
    "draw_outline",
    "draw_pastes",
    "example_photo",
    "explain",
    "explanation_plot",
    "explore_layout",
    "fill_artefacts",
    "flank_bars",
    "frequency_tiers",
    "hard_cases",
    "highlight",
    "identity_balanced_map",
    "inpaint",
    "iou",
    "label_margins",
    "label_notes",
    "label_suspects",
    "layout_plot",
    "load_inpainter",
    "load_models",
    "load_segmenter",
    "load_study",
    "long_form",
    "lorentz_points",
    "loss_curves",
    "matches_by_gap",
    "mean_interval",
    "mean_over_seeds",
    "mirror_band",
    "mirror_bars",
    "mirror_by_identity",
    "mirror_calibrated",
    "mirror_similarity",
    "mirror_table",
    "missing_models",
    "model_notes",
    "model_scatter_plot",
    "mosaics",
    "near_duplicates",
    "neighbours_kept",
    "newcomer_auroc",
    "newcomer_rates",
    "newcomer_table",
    "occlusion_map",
    "one_flank_notes",
    "open_masks",
    "open_photos",
    "other_animal_notes",
    "pasted_pictures",
    "per_identity",
    "perceptual_hash",
    "permutation_test",
    "picture_grid",
    "planted_models",
    "poincare_plot",
    "protocols",
    "pull_table",
    "rank_agreement",
    "ratio_interval",
    "recorded_results",
    "records",
    "render_plot",
    "sample_size_notes",
    "sham_holes",
    "solidity",
    "spearman_bootstrap",
    "split_photos",
    "swap_table",
    "train",
    "training_overlap_notes",
    "umap_layout",
    "variants",
    "verdict_notes",
    "why_no_background",
    "why_no_flanks",
    "why_no_method",
    "why_no_training",
    "without_pattern",
]
