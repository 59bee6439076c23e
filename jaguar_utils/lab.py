"""The parts that chapters are written with. Their names stay as they are; the modules behind them may move."""

import warnings

from jaguar_utils.data.encounters import perceptual_hash
from jaguar_utils.data.frames import Frame
from jaguar_utils.data.photos import open_masks, open_photos
from jaguar_utils.data.splits import split_photos
from jaguar_utils.imaging.controls import mosaics, sham_holes, swaps
from jaguar_utils.imaging.inpaint import inpaint, load_inpainter
from jaguar_utils.imaging.masks import convex_hull, overlap, solidity, widen
from jaguar_utils.imaging.segment import load_segmenter
from jaguar_utils.imaging.traces import fill_traces, recovered_outlines
from jaguar_utils.imaging.variants import Pictures, variants
from jaguar_utils.layout import umap_layout
from jaguar_utils.limits import data_notes, few_identities, no_background, no_flanks, summary, trained_on
from jaguar_utils.measure.context import above_null, corrected_ratio
from jaguar_utils.measure.laterality import band, danger_rate, mirror_calibrated, mirror_similarity, mirror_table
from jaguar_utils.measure.neighbours import hard_cases, near_duplicates, neighbours_kept
from jaguar_utils.measure.paired import over_seeds
from jaguar_utils.measure.protocols import protocols
from jaguar_utils.measure.reliance import rank_agreement
from jaguar_utils.measure.retrieval import (
    average_precision,
    chance_precision,
    cmc,
    cmc_by_identity,
    identity_balanced_map,
    per_identity,
)
from jaguar_utils.measure.statistics import Estimate, mean_interval, ratio_interval, spearman_bootstrap
from jaguar_utils.measure.swap import draw_donors, swap_table
from jaguar_utils.measure.tiers import frequency_tiers
from jaguar_utils.models.catalogue import load_models, missing_models
from jaguar_utils.models.planted import planted_models
from jaguar_utils.models.trained import lorentz_points
from jaguar_utils.needs import model_notes
from jaguar_utils.occlusion import occlusion
from jaguar_utils.present.explorer import explore, layout_plot
from jaguar_utils.present.figures import context_bars, dot_plot, mirror_bars, two_axes
from jaguar_utils.present.page import Page
from jaguar_utils.present.sketches import flank_bars, histogram, histograms, lit, outlined, picture_grid
from jaguar_utils.present.training import arrows, disc, loss_curves, scatter
from jaguar_utils.present.trends import curves, trends
from jaguar_utils.study import load_study
from jaguar_utils.train.runs import train, training_views, why_no_method, why_no_training

# Libraries that import tqdm.auto inside a kernel ask for Jupyter's widgets, which no chapter uses.
warnings.filterwarnings("ignore", "IProgress not found")

__all__ = [
    "Estimate", "Frame", "Page", "Pictures", "above_null", "arrows", "average_precision", "band", "chance_precision",
    "cmc", "cmc_by_identity", "context_bars", "convex_hull", "corrected_ratio", "curves", "danger_rate", "data_notes",
    "disc", "dot_plot", "draw_donors", "explore", "few_identities", "fill_traces", "flank_bars", "frequency_tiers",
    "hard_cases", "histogram", "histograms", "identity_balanced_map", "inpaint", "layout_plot", "lit", "load_inpainter",
    "load_models", "load_segmenter", "load_study", "lorentz_points", "loss_curves", "mean_interval", "mirror_bars",
    "mirror_calibrated", "mirror_similarity", "mirror_table", "missing_models", "model_notes", "mosaics",
    "near_duplicates", "neighbours_kept", "no_background", "no_flanks", "occlusion", "open_masks", "open_photos",
    "outlined", "over_seeds", "overlap", "per_identity", "perceptual_hash", "picture_grid", "planted_models",
    "protocols", "rank_agreement", "ratio_interval", "recovered_outlines", "scatter", "sham_holes", "solidity",
    "spearman_bootstrap", "split_photos", "summary", "swap_table", "swaps", "train", "trained_on", "training_views",
    "trends", "two_axes", "umap_layout", "variants", "why_no_method", "why_no_training", "widen",
]  # fmt: skip
