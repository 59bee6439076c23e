"""`report.html`: one file that needs no network."""

import base64
from collections.abc import Sequence
from importlib import metadata

import jinja2
import pandas as pd
from markupsafe import Markup
from matplotlib.figure import Figure

from jaguar_utils import limits
from jaguar_utils.data.photos import Photos
from jaguar_utils.imaging.variants import variants
from jaguar_utils.present import figures, sketches, tables
from jaguar_utils.present.findings import findings
from jaguar_utils.present.style import to_png

PROTOCOLS = {
    "paper": "Each photo queries all the others, as in the paper. Photos from one burst can match each other.",
    "cross_encounter": "Photos of the query's animal from the query's encounter leave the ranking.",
    "cross_site": "Photos of the query's animal from the query's site leave the ranking.",
}
SETTINGS = (
    "data",
    "split",
    "models",
    "masks",
    "inpainter",
    "equalise",
    "dilation",
    "frame_size",
    "sift_keypoints",
    "seed",
    "resamples",
    "device",
)


def report(photos: Photos, table: pd.DataFrame, notes: Sequence[str]) -> str:
    study = photos.study

    def image(figure: Figure) -> str:
        return "data:image/png;base64," + base64.b64encode(to_png(figure, photos.label)).decode()

    def html(rows: pd.DataFrame, columns: Sequence[str] | None = None) -> Markup:
        return Markup(tables.to_html(tables.select(rows, columns) if columns else rows))

    frame = photos.frame(0)
    example = sketches.picture_grid([(name, make(frame)) for name, make in variants(study).items()])
    settings = {name: getattr(study, name) for name in SETTINGS} | {"models": ",".join(study.models)}
    settings |= {name: metadata.version(name) for name in ("jaguar-utils", "torch", "timm", "transformers")}
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("jaguar_utils.present"), autoescape=True, undefined=jinja2.StrictUndefined
    )
    return environment.get_template("report.html").render(
        study=study,
        label=photos.label,
        by_protocol={name: table[table["protocol"] == name] for name in table["protocol"].unique()},
        meanings=PROTOCOLS,
        controls=[column for column in ("mirror_calibrated_silhouette",) if column in table],
        swapped="swap_gap" in table and photos.has_backgrounds,
        findings=findings(table, photos),
        notes=notes,
        summary=limits.summary(photos),
        example=example,
        example_name=photos.table["name"][0],
        settings={name: value for name, value in settings.items() if value is not None},
        figures=figures,
        image=image,
        html=html,
    )
