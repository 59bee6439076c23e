"""Rows of `diagnostics.csv`, written by hand."""

import numpy as np

from jaguar_utils import lab
from jaguar_utils.auditing import diagnostics, verdicts

LOW, MIDDLE, HIGH = (0.1, 0, 0.25), (0.5, 0.35, 0.65), (0.8, 0.65, 0.95)
NONE = (0, -0.03, 0.03)
AT_CHANCE = dict.fromkeys(("lead_full", "lead_foreground", "lead_inpainted"), NONE)
COAT = {"scene_share": LOW, "pattern_share": HIGH, "flip_cost": HIGH}


def row(*stricter, **given):
    """A tuple is a value with its interval. The verdicts follow from the figures, and from the `stricter` rows."""
    usual = {
        "model": "mine",
        "protocol": "cross_encounter",
        "encounters_from": "given",
        "n_identities": 20,
        "needs_dates": False,
        "chance_map": 0.1,
        "chance_cmc_1": 0.05,
        **dict.fromkeys(("lead_full", "lead_foreground", "lead_inpainted", "cmc_1_full", "cmc_1_inpainted"), MIDDLE),
        "map_blurred": LOW,
        "outline_share": (0.4, 0.3, 0.5),
        "blur_agreement": 0.9,
    }
    cells = dict.fromkeys(diagnostics.COLUMNS, np.nan)
    for name, value in (usual | given).items():
        cells |= lab.Estimate(*value).columns(name) if isinstance(value, tuple) else {name: value}
    cells |= {f"above_chance_{name}": cells[f"lead_{name}_low"] > 0 for name in verdicts.SHOWN}
    return cells | verdicts.judge(cells, stricter)
