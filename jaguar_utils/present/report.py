"""`report.html`: one file that needs no network."""

import base64
import hashlib
from collections.abc import Callable, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

import pandas as pd
from markupsafe import Markup
from matplotlib.figure import Figure

from jaguar_utils.auditing import Audit, caveats
from jaguar_utils.data.manifest import READ
from jaguar_utils.data.photos import Photos
from jaguar_utils.imaging.variants import variants
from jaguar_utils.present import model_plots, photo_plots, render, tables
from jaguar_utils.present.mask_sheet import cards, contact_sheet, rank_masks
from jaguar_utils.present.style import to_png
from jaguar_utils.present.verdict_text import describe_verdicts
from jaguar_utils.runtime import store
from jaguar_utils.runtime.files import write_together
from jaguar_utils.study import FRAMING

SETTINGS = (
    *("version", "name", "data", "simulation", "split", "exclude", "masks"),
    *("infer_sides", "infer_encounters", "encounter_minutes"),
    *FRAMING,
    *("models", "allow_missing_models", "inpainter", "inpaint_prompt", "inpaint_steps", "dilation"),
    *("sift_keypoints", "shortlist", "calibration", "seed", "resamples", "device", "precision"),
)
DOUBTFUL_MASKS, SUSPECTS = 10, 10
FIGURES = store.Step("figures", 1, ("matplotlib",))


def _card(photos: Photos, index: int, role: str) -> dict[str, str]:
    src = photo_plots.thumbnail(photos.frame(index).rgb)
    return {"src": src, "name": photos.table["name"][index], "role": role}


def _mistake(photos: Photos, case: Any) -> list[dict[str, str]]:
    """The cards of a query, its wrong top matches, and the first photo of its own animal."""
    ranked = [(index, f"Match {rank}") for rank, index in enumerate(case.top, start=1) if rank <= case.wrong_ahead]
    shown = [(case.query, "Query"), *ranked, (case.right, f"Correct, match {case.wrong_ahead + 1:,}")]
    return [_card(photos, index, f"{role}: {photos.identities[index]}") for index, role in shown]


def _suspect(photos: Photos, case: Any) -> list[dict[str, str]]:
    """The cards of a doubtful photo, of the animal that it resembles, and of the one that its label names."""
    own = photos.table.drop(index=case.photo).query("identity == @case.identity")
    same_side = own.sort_values("side", key=lambda sides: sides != photos.table["side"][case.photo], kind="stable")
    return [
        _card(photos, case.photo, f"Labelled {case.identity} (score {case.score:.1f})"),
        _card(photos, case.match, f"Looks like {case.suggested_identity}"),
        *(_card(photos, index, f"Also labelled {case.identity}") for index in same_side.index[:2]),
    ]


def _report(audit: Audit, masks: pd.DataFrame, from_python: bool) -> str:
    """`masks` is the result of `rank_masks`."""
    photos, table, study = audit.photos, audit.table, audit.photos.study

    def image(draw: Callable[[], Figure], *content: object) -> str:
        """Drawing would take half the time of a repeated audit, so a figure is stored under its content."""
        key = FIGURES.key(*content, photos.label)
        png = store.fetch_text("figures", key, lambda: base64.b64encode(to_png(draw(), photos.label)).decode())
        return f"data:image/png;base64,{png}"

    def bars(name: str, rows: pd.DataFrame) -> str:
        return image(lambda: getattr(model_plots, name)(rows), name, rows.to_csv())

    def html(rows: pd.DataFrame, columns: Sequence[str] | None = None) -> Markup:
        return Markup(tables.to_html(tables.select(rows, columns) if columns else rows))

    typical = masks.index[len(masks) // 2]
    example = {name: make(photos.frame(typical)) for name, make in variants(study).items()}
    return render(
        "report.html",
        from_python=from_python,
        photos=photos,
        by_protocol=dict(iter(table.groupby("protocol", sort=False))),
        words=caveats.protocol_words(photos),
        controls="swap_gap" in table,
        verdicts=describe_verdicts(table, photos),
        notes=audit.notes,
        mistakes={name: [_mistake(photos, case) for case in cases.itertuples()] for name, cases in audit.worst.items()},
        suspects=[_suspect(photos, case) for case in audit.suspects.head(SUSPECTS).itertuples()],
        n_suspects=len(audit.suspects),
        contradicted=[
            _card(photos, row.Index, f"Given as {row.side}, {row.side_flag}")
            for row in photos.table.query("side_flag != ''").head(SUSPECTS).itertuples()
        ],
        doubtful=cards(photos, masks.head(DOUBTFUL_MASKS)),
        summary=caveats.data_summary(photos),
        example=image(lambda: photo_plots.picture_grid(list(example.items())), *example, *example.values()),
        example_name=photos.table["name"][typical],
        settings=study.as_yaml(SETTINGS),
        versions={name: metadata.version(name) for name in ("jaguar-utils", "torch", "timm", "transformers")},
        bars=bars,
        html=html,
    )


def _label_tables(audit: Audit) -> dict[str, pd.DataFrame]:
    photos, names = audit.photos, audit.photos.table["name"].to_numpy()
    used = photos.as_manifest(photos.table).sort_values("row").rename(columns={"flags": "mask_flag"})
    suspects = audit.suspects.assign(path=names[audit.suspects["photo"]], resembles=names[audit.suspects["match"]])
    return {
        "photos.csv": used[[*READ, "mask_flag", "side_flag", "copy_of"]],
        "suspects.csv": suspects[["path", "identity", "suggested_identity", "score", "resembles"]],
    }


def _signature(text: bytes) -> str:
    digest = hashlib.sha256(text.replace(b"\r", b"")).hexdigest()
    return f"<!-- written with {digest} -->\n"


def _is_ours(file: Path) -> bool:
    """A user's manifest may well be called photos.csv, or be ours with their corrections. The report knows ours."""
    report = file.with_name("report.html")
    return report.is_file() and _signature(file.read_bytes()).strip().encode() in report.read_bytes()


def write_results(audit: Audit, folder: Path, from_python: bool = False) -> list[str]:
    """Write the report and its tables. Returns a note on each file that is left as it is, since it is the user's."""
    masks, notes = rank_masks(audit.photos), []
    files = {
        "report.html": _report(audit, masks, from_python),
        "diagnostics.csv": tables.to_csv(audit.table),
        "masks.html": contact_sheet(audit.photos, masks),
    }
    for name, table in _label_tables(audit).items():
        file, text = folder / name, tables.to_csv(table)
        if file.exists() and _signature(file.read_bytes()) != _signature(text.encode()) and not _is_ours(file):
            notes.append(f"{file} may be your own work, so it is not replaced. For a new one, move it and run again.")
        else:
            files |= {name: text, "report.html": files["report.html"] + _signature(text.encode())}
    write_together({folder / name: text for name, text in files.items()})
    return notes
