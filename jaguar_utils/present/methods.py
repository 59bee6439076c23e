"""`methods.md` and `references.bib`: what an audit really did, in words to adapt for a thesis."""

import re
from collections.abc import Collection
from importlib import metadata

from jaguar_utils.auditing.audit import Audit
from jaguar_utils.imaging.masks import NOMINAL_SIZE
from jaguar_utils.models.base import Model
from jaguar_utils.models.checkpoints import NetworkSpec
from jaguar_utils.models.registry import MODELS
from jaguar_utils.present.templating import one_paragraph, render
from jaguar_utils.runtime.errors import listed
from jaguar_utils.runtime.files import SHIPPED, read_text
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
    "aliked-mnn": "@zhao2023",
    "aliked": "@zhao2023; @lindenberger2023",
    "loftr": "@sun2021",
    "sam2": "@ravi2024",
    "sam-vit": "@kirillov2023",
    "telea": "@telea2004",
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


def _model(model: Model, source: str, checkpoints: Collection[str]) -> str:
    parts = [_network(source, checkpoints)]
    parts += [f"given {issue.values['given']}" for issue in model.issues if "given" in issue.values]
    if model.unit in SCORES:
        parts.append(f"scored by {SCORES[model.unit]}")
    return f"{_code(model.name)} ({'; '.join(parts)})"


def methods(audit: Audit) -> dict[str, str]:
    """The two files, by name. Citations are written as Pandoc reads them."""
    study = audit.photos.study
    text = render(
        "methods.txt",
        audit=audit,
        photos=audit.photos,
        study=study,
        models=[_model(model, audit.sources[model.name], study.checkpoints) for model in audit.models],
        version=metadata.version("jaguar-utils"),
        nominal_size=NOMINAL_SIZE,
        code=_code,
        cite=_cite,
    )
    text = one_paragraph(text)
    cited = re.findall(r"@(\w+)", re.sub(r"(`+).*?\1", "", text))
    entries = re.findall(r"(?ms)^(@\w+\{(\w+),.*?^\})", read_text(SHIPPED / "book/references.bib"))
    bib = "\n\n".join(entry for entry, key in entries if key in cited)
    # Plain BibTeX styles ignore `eprint`.
    bib = re.sub(r"(?m)^  eprint = \{(.*)\},$", r"\g<0>\n  archiveprefix = {arXiv},\n  howpublished = {arXiv:\1},", bib)
    return {"methods.md": f"# Methods\n\n{text}\n", "references.bib": f"{bib}\n"}
