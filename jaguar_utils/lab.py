"""The functions and classes that chapters use. These names are stable, but the modules behind them may move."""
# ruff: noqa: F401

import warnings

from jaguar_utils.auditing.caveats import (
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
from jaguar_utils.auditing.fill_artefacts import detect_holes, fill_artefacts
from jaguar_utils.auditing.keypoint_check import check_keypoints
from jaguar_utils.auditing.occlusion import occlusion_map
from jaguar_utils.curation.opening import open_masks, open_photos
from jaguar_utils.curation.splits import split_photos
from jaguar_utils.imaging.frames import Frame
from jaguar_utils.imaging.inpaint import inpaint, load_inpainter
from jaguar_utils.imaging.masks import convex_hull, dilate, iou, solidity
from jaguar_utils.imaging.segment import load_segmenter
from jaguar_utils.imaging.variants import variants
from jaguar_utils.measure.background import (
    clipped_share,
    corrected_ratio,
    draw_donors,
    permutation_test,
    rank_agreement,
    swap_table,
)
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
from jaguar_utils.measure.protocols import protocols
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
from jaguar_utils.models.baselines import planted_models
from jaguar_utils.models.loading import load_models, missing_models
from jaguar_utils.models.trained import lorentz_points
from jaguar_utils.photos.frame_stats import perceptual_hash
from jaguar_utils.photos.pictures import Pictures, background_swaps, mosaics, sham_holes
from jaguar_utils.present.examples import example_photo
from jaguar_utils.present.model_plots import (
    bg_fg_bars,
    dot_plot,
    grouped_line_plot,
    line_plot,
    mirror_bars,
    model_scatter_plot,
)
from jaguar_utils.present.page import Page
from jaguar_utils.present.photo_plots import (
    draw_keypoints,
    draw_outline,
    flank_bars,
    highlight,
    histogram,
    histograms,
    picture_grid,
)
from jaguar_utils.present.records import recorded_results
from jaguar_utils.present.seaborn_plots import long_form, render_plot
from jaguar_utils.present.training_plots import arrow_plot, loss_curves, poincare_plot, scatter_plot
from jaguar_utils.present.umap_explorer import explore_layout, layout_plot, umap_layout
from jaguar_utils.study.loading import load_study
from jaguar_utils.train.training import augmented_views, train, why_no_method, why_no_training

# Libraries that import tqdm.auto inside a kernel ask for Jupyter's widgets, which no chapter uses.
warnings.filterwarnings("ignore", "IProgress not found")

# Earlier names, which keep working. The reference leaves them out.
_ALIASES = {
    "above_null": permutation_test, "arrows": arrow_plot, "band": mirror_band,
    "context_bars": bg_fg_bars, "curves": grouped_line_plot, "disc": poincare_plot,
    "explore": explore_layout, "few_identities": sample_size_notes, "fill_traces": fill_artefacts,
    "lit": highlight, "no_background": why_no_background, "no_flanks": why_no_flanks,
    "occlusion": occlusion_map, "outlined": draw_outline, "over_seeds": mean_over_seeds,
    "overlap": iou, "recovered_outlines": detect_holes, "scatter": scatter_plot,
    "summary": data_summary, "swaps": background_swaps, "trained_on": training_overlap_notes,
    "training_views": augmented_views, "trends": line_plot, "two_axes": model_scatter_plot,
    "widen": dilate,
}  # fmt: skip
globals().update(_ALIASES)
__all__ = [name for name, value in globals().items() if callable(value) and not name.startswith("_")]
