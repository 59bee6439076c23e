"""`methods.md` and `references.bib`: what an audit really did, in words to adapt for a thesis."""

import re
from collections.abc import Collection
from importlib import metadata

from jaguar_utils.auditing.audit import Audit
from jaguar_utils.imaging.masks import NOMINAL_SIZE
from jaguar_utils.models.base import Model
from jaguar_utils.models.checkpoints import NetworkSpec
from jaguar_utils.models.registry import MODELS
from jaguar_utils.photos.collection import Photos
from jaguar_utils.photos.source import ALPHA, FILE, REPLACED
from jaguar_utils.runtime.errors import count, listed
from jaguar_utils.runtime.files import SHIPPED, read_text
from jaguar_utils.runtime.issues import in_words
from jaguar_utils.runtime.model_names import CODE, JOIN_SCHEMES, VECTORS, model_file

# Keys of `book/references.bib`, by the start of a model's name.
CITED = {
    "resnet18-untrained": "@he2015",
    "resnet": "@he2015; @wightman2021",
    "dinov2": "@oquab2023",
    "megadescriptor": "@cermak2024datasets",
    "miewid": "@otarashvili2023",
    "sift": "@lowe2004; @crall2013",
    "vlad": "@lowe2004; @vlfeat",
    "aliked": "@zhao2023; @lindenberger2023",
    "loftr": "@sun2021",
    "sam2": "@ravi2024",
    "sam-vit": "@kirillov2023",
    "telea": "@telea2004",
}
PROTOCOLS = {
    "paper": "with all other photos in the ranking",
    "cross_encounter": "without the photos of the query's animal from the same encounter",
    "cross_site": "without the photos of the query's animal from the same site",
}
SCORES = {"cosine": "cosine similarity", "distance": "hyperbolic distance", "matches": "local-feature matches"}


def _code(text: str) -> str:
    """A user's text stays text in Markdown."""
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"


def _cite(name: str, ours: bool = False) -> str:
    keys = next((keys for start, keys in CITED.items() if name.startswith(start)), "")
    return f" [{keys}]" if keys else "" if ours else " [add a reference]"


def _network(source: str, folders: Collection[str]) -> str:
    scheme, _, rest = source.partition(":")
    if scheme in JOIN_SCHEMES:
        first, _, second = rest.rpartition("+")
        how = "re-ranked by" if scheme == "shortlist" else "fused, as in WildFusion [@cermak2024], with"
        return f"{_network(first, folders)}, {how} {_code(second)} ({_network(second, folders)})"
    if source.casefold() in folders:
        return f"a local checkpoint in place of {_code(source)}"
    if record := MODELS.get(source.casefold()):
        recipe = record.recipe if isinstance(record, NetworkSpec) else None
        size = f", resized to {recipe.size} pixels, {recipe.resizing.replace('opencv-', 'OpenCV ')}" if recipe else ""
        weights = f", checkpoint {_code(record.source)}" if record.kind == "pretrained" else ""
        return f"{record.description}{_cite(source.casefold(), ours=record.kind != 'pretrained')}{weights}{size}"
    if (file := model_file(source)) and file.suffix == VECTORS:
        return "our own model, run elsewhere on the exported pictures"
    if file and file.suffix != CODE:
        layers = [f"{name}={value}" for name, value in file.options if name in ("keep", "ignore", "prefix", "pool")]
        return f"our own weights for {_code(file.target)}" + (f", with {listed(map(_code, layers))}" if layers else "")
    return f"checkpoint {_code(rest)} [add a reference]" if scheme in ("timm", "hf", "open_clip") else "our own model"


def _model(model: Model, source: str, photos: Photos) -> str:
    given = [
        found[1] for note in in_words(model.issues) if (found := re.search(r"given (pictures of .*?)\.(?: |$)", note))
    ]
    parts = [_network(source, photos.study.checkpoints), *(f"given {one}" for one in given)]
    scored = f"scored by {SCORES[model.unit]}" if model.unit in SCORES else ""
    return f"{_code(model.name)} ({'; '.join(filter(None, [*parts, scored]))})"


def _photos(audit: Audit) -> list[str]:
    photos, study, table = audit.photos, audit.photos.study, audit.photos.table
    kind, side = (
        "simulated photo" if photos.simulated else "photo",
        f", all of the {audit.side} side" if audit.side else "",
    )
    said = [f"We used {count(len(photos), kind)} of {count(table['identity'].nunique(), 'animal')}{side}."]
    said += [f"They are the split {_code(study.split)} of the data."] if study.split else []
    if photos.manifest.photos_available:
        how = "at random, spread over its encounters, sites and flanks where those were known"
        said.append(f"We chose at most {study.photos_per_animal:,} photos of each animal, {how}.")
    if dropped := len(photos.manifest.skipped) + photos.manifest.excluded_labelled:
        said.append(f"This is after leaving out {count(dropped, 'photo')} as faulty or unsuitable.")
    if photos.undetected:
        said.append(f"We left out {count(len(photos.undetected), 'photo')} in which no animal was detected.")
    shares = {edge: {source.banner[place] for source in photos.sources} for place, edge in enumerate(("top", "bottom"))}
    crops = [f"{'up to ' * (len(some) > 1)}{max(some):.0%} at the {edge}" for edge, some in shares.items() if any(some)]
    said += [f"To remove the camera's banner, we cropped {listed(crops)}."] if crops else []
    sources = table["mask_source"].value_counts()
    masks = [f"{number:,} came with the photos" for number in [sources.get(FILE, 0) + sources.get(ALPHA, 0)] if number]
    masks += [f"{number:,} came from our own corrections" for number in [sources.get(REPLACED, 0)] if number]
    for name, number in sources.drop([FILE, ALPHA, REPLACED], errors="ignore").items():
        masks.append(f"{number:,} came from {_code(name)}{_cite(name)}, uncorrected")
    whole = f"The animals' masks {masks[0].partition(' ')[2]}."
    said.append(whole if len(masks) == 1 else f"Of the animals' masks, {listed(masks)}.")
    if table["mask_agreement"].notna().any():
        said.append("DINOv2 [@oquab2023] pointed out doubtful masks.")
    if boxed := sum(source.boxed for source in photos.sources):
        said.append(f"We cropped {count(boxed, 'photo')} to the animal's given box.")
    if cropped := sum(source.cropped for source in photos.sources):
        said.append(f"Where the animal was small ({count(cropped, 'photo')}), the frame was cropped round it.")
    said.append(f"Larger photos were reduced to about {study.frame_size} x {study.frame_size} pixels.")
    said += ["Networks ran in mixed precision."] if study.precision == "mixed" else []
    said += ["Brightness and contrast were equalised."] if study.equalise else []
    if photos.inferred_sides:
        said.append(f"The flank in {count(photos.inferred_sides, 'photo')} was model-labelled by DINOv2 [@oquab2023].")
    if photos.inferred_encounters:
        evidence = (
            "the photos' dates"
            if photos.encounters_from == "dates"
            else "the photos' appearance, which misses some bursts"
        )
        said.append(f"Encounters were inferred from {evidence}.")
    return said


def _measures(audit: Audit) -> list[str]:
    photos, study, rows = audit.photos, audit.photos.study, audit.table.drop_duplicates("protocol")
    ways = []
    for row in rows.itertuples():
        queries = count(row.n_queries, "query", "queries")
        ways.append(f"{PROTOCOLS[row.protocol]} ({queries}; chance mAP {row.chance_map:.3f})")
    said = [
        "Each photo in turn was the query. We computed the top-match rate and the mean average precision (mAP), "
        f"averaged within each animal and then over animals, {'; and '.join(ways)}."
    ]
    if photos.has_backgrounds:
        filled = _code(study.inpainter) + _cite(study.inpainter, ours=study.inpainter == "patches")
        said.append(
            "BG/FG is the mAP on backgrounds divided by the mAP on the animal alone, on black. For the backgrounds, "
            f"each mask was dilated by {study.dilation}/{NOMINAL_SIZE} of the frame's side, and the hole was "
            f"inpainted with {filled}."
        )
    said.append(
        "Mirror similarity is the mean score between a cut-out and its mirror image. We also calibrated it, so that "
        "the cut-out itself scores 1 and other animals score 0."
    )
    if audit.controls and photos.has_backgrounds:
        said.append(
            "As a control, each animal was pasted into another of its own backgrounds, and into another animal's."
        )
    if rows["n_identities"].max() > 1:
        said.append(
            "The 95% intervals are over animals. Each end is that of Student's t or of the bootstrap-t "
            f"({study.resamples:,} resamples), whichever is further out, up to twice Student's margin. "
            "The interval of a mean score was widened, if need be, to allow for one further animal that scores 0."
        )
    if audit.comparisons["p"].notna().any():
        adjusted = ", and p-values were adjusted by Holm's method [@holm1979]" if len(audit.models) > 2 else ""
        said.append(f"Models were compared by their paired differences over the same animals{adjusted}.")
    return said


def methods(audit: Audit) -> dict[str, str]:
    """The two files, by name. Citations are written as Pandoc reads them."""
    models = listed(_model(model, audit.sources[model.name], audit.photos) for model in audit.models)
    tests = "background and mirror diagnostics" if audit.photos.has_backgrounds else "mirror diagnostic"
    software = f"jaguar-utils {metadata.version('jaguar-utils')}"
    opening = f"We applied the {tests} of @ruedatoicen2026, as reconstructed independently in {software}."
    commits = [f"{_code(name)} at {_code(commit)}" for name, commit in sorted(audit.revisions.items())]
    revisions = [f"From the Hugging Face hub we loaded {listed(commits)}."] if commits else []
    text = " ".join([opening, *_photos(audit), f"We tested {models}.", *revisions, *_measures(audit)])
    cited = {*re.findall(r"@(\w+)", re.sub(r"(`+).*?\1", "", text))}
    entries = re.findall(r"(?ms)^(@\w+\{(\w+),.*?^\})", read_text(SHIPPED / "book/references.bib"))
    bib = "\n\n".join(entry for entry, key in entries if key in cited)
    # Plain BibTeX styles ignore `eprint`.
    bib = re.sub(r"(?m)^  eprint = \{(.*)\},$", r"\g<0>\n  archiveprefix = {arXiv},\n  howpublished = {arXiv:\1},", bib)
    return {"methods.md": f"# Methods\n\n{text}\n", "references.bib": f"{bib}\n"}
