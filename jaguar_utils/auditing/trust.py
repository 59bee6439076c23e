"""The rules that say whether to use a model, from its rows of `diagnostics.csv`. The guide states them in words."""

from jaguar_utils.auditing.verdicts import MIN_IDENTITIES, THIRD, Row, above_chance, fails

RELIABLE = 0.8  # of top matches that are right
USEFUL = 0.5
POOR_AUROC = 0.7
TOP_MATCH = {"full": "cmc_1_full", "foreground": "cmc_1"}  # the column for each variant
SUFFIX = {"full": "", "foreground": "_foreground"}  # of its columns on newcomers
USABLE = ("use", "suggest")


def recognition(row: Row, variant: str) -> str:
    """Whether it finds the right animal: `yes`, `often`, `seldom`, `no`, or `unclear` with too few animals."""
    rate = TOP_MATCH[variant]
    if not above_chance(row, variant):
        return "no" if fails(row, variant) else "unclear"
    if row[rate] >= RELIABLE and row[f"{rate}_low"] >= USEFUL:
        return "yes"
    return "often" if row[rate] >= USEFUL else "seldom"


def prefers_residents(row: Row, variant: str = "full") -> bool:
    """Whether it clearly takes newcomers for the animals of their own site."""
    above = row[f"newcomer_same_site{SUFFIX[variant]}_low"] > row["chance_same_site"]
    return bool(above and row["n_sharing_sites"] >= MIN_IDENTITIES)


def uses_the_place(row: Row) -> bool:
    """Whether the background or the camera gives a third or more of its matching."""
    return bool(row["relies_on"] == "scene" or row["scene_share"] >= THIRD)


def variant_to_use(row: Row, site: Row | None) -> str:
    """`foreground` if cut-outs work, and whole photos either mislead it or are clearly worse. Otherwise `full`."""
    if not above_chance(row) or (site and fails(site, "foreground")):
        return "full"
    if not above_chance(row, "full"):
        return "foreground"
    fewer_residents = prefers_residents(row) and row["newcomer_same_site_foreground_high"] < row["newcomer_same_site"]
    misled = uses_the_place(row) or (fewer_residents and row["cmc_1_high"] >= row["cmc_1_full"])
    worse = row["cmc_1_low"] > row["cmc_1_full"]
    return "foreground" if row["cmc_1"] >= USEFUL and (misled or worse) else "full"


def is_tested(row: Row) -> bool:
    """Whether enough animals were matched from one encounter to another."""
    return bool(row["protocol"] != "paper" and row["n_identities"] >= MIN_IDENTITIES and not row["needs_dates"])


def fitness(row: Row, site: Row | None) -> str:
    """One of `use`, `suggest`, `weak`, `scenery`, `no`, `unclear` and `untested`."""
    variant = variant_to_use(row, site)
    finds = recognition(row, variant)
    if row["relies_on"] == "nothing":
        return "no"
    if not is_tested(row):
        return "untested"
    if uses_the_place(row) and (variant == "full" or finds == "seldom"):
        return "scenery"
    if finds == "yes" and row["relies_on"] == "coat":
        return "use"
    return {"yes": "suggest", "often": "suggest", "seldom": "weak"}.get(finds, "unclear")


def notices_newcomers(row: Row, variant: str) -> str:
    """`yes`, `partly` or `no`."""
    suffix = SUFFIX[variant]
    if min(row[f"baks{suffix}"], row[f"baus{suffix}"]) >= RELIABLE:
        return "yes"
    return "partly" if row[f"newcomer_auroc{suffix}"] >= POOR_AUROC else "no"
