"""`report.html`: one file that needs no network and no script."""

from collections.abc import Sequence
from importlib import metadata
from typing import Any

import pandas as pd
from markupsafe import Markup

from jaguar_utils.auditing.audit import Audit
from jaguar_utils.auditing.explanation import explain
from jaguar_utils.auditing.photo_checks import SERIOUS_FLAGS, doubtful_labels
from jaguar_utils.auditing.verdicts import without_meaningless
from jaguar_utils.curation.appearance import describe_frame
from jaguar_utils.imaging.frames import Picture
from jaguar_utils.imaging.variants import bg_silhouette, blurred_variants, variants
from jaguar_utils.manifest.corrections import box_tag
from jaguar_utils.measure.statistics import Estimate
from jaguar_utils.models.base import Model
from jaguar_utils.photos.collection import Photos
from jaguar_utils.photos.pastes import pasted_pictures
from jaguar_utils.present import tables
from jaguar_utils.present.advice import SUSPECTS, advise
from jaguar_utils.present.answers import Answers
from jaguar_utils.present.commands import Commands
from jaguar_utils.present.explanation_plot import draw_explanation, explanation_text
from jaguar_utils.present.mask_sheet import LARGE, cards
from jaguar_utils.present.notes import data_summary
from jaguar_utils.present.photo_plots import brightening, thumbnail
from jaguar_utils.present.templating import render
from jaguar_utils.runtime.errors import UserError, count
from jaguar_utils.runtime.issues import of_kind

DOUBTFUL_MASKS = 6
EXAMPLES = 40  # photos, among which the clearest is chosen
PAIR_TITLES = {
    "model_a": "first",
    "model_b": "second",
    "difference": "difference",
    "low": "difference_low",
    "high": "difference_high",
    "p_adjusted": "adjusted p",
    "higher": "clearly higher",
}
Card = dict[str, str]


def _card(photos: Photos, index: int, role: str, picture: Picture | None = None) -> Card:
    """A photo, or this variant of it. A dark one is brightened, and says so."""
    frame = photos.frame(index)
    name = photos.table["name"][index]
    picture = frame.rgb if picture is None else picture
    curve = brightening(frame)
    if curve is not None:
        picture = curve[picture]
        name += ", brightened"
    return {"src": thumbnail(picture, LARGE), "role": role, "name": name}


def _mistake(model: Model, photos: Photos, case: Any) -> dict[str, Any]:
    """A query, its wrong top match and the first photo of its own animal, with what drove the wrong score."""
    animal, wrong = photos.identities[[case.query, case.wrong]]
    shown: dict[str, Any] = {
        "cards": [
            _card(photos, case.query, f"Query: animal “{animal}”"),
            _card(photos, case.wrong, f"Top match, wrong: animal “{wrong}”"),
            _card(photos, case.right, f"The query's animal, ranked no. {case.wrong_ahead + 1:,}"),
        ]
    }
    try:
        explanation = explain(model, photos, case.query, case.wrong)
    except UserError:  # whose message may name a file. It must not cost the user a finished audit
        return shown | {"text": "`jaguar explain` says why not."}
    return shown | {"src": thumbnail(draw_explanation(explanation), 2 * LARGE), "text": explanation_text(explanation)}


def _to_compare(photos: Photos, photo: int, candidates: pd.Index, doubted: pd.Series) -> int:
    """The candidate that best settles a photo's label. Of equally good ones, the first that needs no brightening."""
    table = photos.table
    others = table.loc[candidates]
    # A photo of the same burst would share a wrong label, and one of the other flank would show another pattern.
    unfit = 4 * (others["encounter"] == table["encounter"][photo]) + 2 * (others["side"] != table["side"][photo])
    unfit += others.index.isin(doubted)
    fittest = unfit.nsmallest(EXAMPLES).index
    return min(fittest, key=lambda index: (unfit[index], brightening(photos.frame(index)) is not None))


def _suspect(photos: Photos, case: Any, doubted: pd.Series, commands: Commands) -> dict[str, Any]:
    """A doubtful photo between the animal that its label names and the one that it resembles, and how to settle it."""
    table = photos.table
    photo = table.loc[case.photo]

    def beside(candidates: pd.Index, role: str) -> Card:
        index = _to_compare(photos, case.photo, candidates, doubted)
        opposite = {photo["side"], table["side"][index]} == {"left", "right"}
        return _card(photos, index, f"{role} (the other flank)" if opposite else role)

    own = table.index[table["identity"] == case.identity].drop(case.photo)
    theirs = table.index[table["identity"] == case.suggested_identity].drop(case.match).insert(0, case.match)
    option = "--relabel", f"{photo['name']}{box_tag(photo['bbox'])}={case.suggested_identity}"
    return {
        "identity": case.identity,
        "suggested": case.suggested_identity,
        "cards": [
            *([beside(own, f"Another photo of “{case.identity}”")] if len(own) else []),
            _card(photos, case.photo, f"In doubt: labelled “{case.identity}” (score {case.score:.1f})"),
            beside(theirs, f"A photo of “{case.suggested_identity}”"),
        ],
        "doubtful_mask": case.photo in photos.flagged(*SERIOUS_FLAGS).index,
        "relabel": commands.export(*option) if commands.exported else commands.again(*option),
    }


def _example(photos: Photos, masks: pd.DataFrame) -> tuple[str, dict[str, str]]:
    """The name and the variants of a photo that shows them well: by day, from the side, with a sound mask."""
    sided = photos.table["side"][masks.index] != ""
    order = (masks.index[sided] if sided.any() else masks.index).tolist()

    def unclear(index: int) -> tuple[bool, float]:
        """A mask that misses some of the coat, or takes in scenery, makes the colours of the two alike."""
        frame = photos.frame(index)
        looks = describe_frame(frame)
        return brightening(frame) is not None, float(looks["coat"] @ looks["scene"]) - frame.mask.mean()

    index = min(order[len(order) // 2 :][-EXAMPLES:], key=unclear)
    frame = photos.frame(index)
    made = variants(photos.study) | blurred_variants(photos.study)
    shown = {name: _card(photos, index, name, make(frame)) for name, make in made.items()}
    shown["uncropped"] = _card(photos.uncropped, index, "")
    if photos.has_backgrounds:
        others = masks.index[photos.identities[masks.index] != photos.identities[index]]
        stranger = max(others[-EXAMPLES:], key=lambda row: bg_silhouette(photos.frame(row)).mean())  # much lit scenery
        shown["pasted"] = _card(photos, index, "", pasted_pictures(photos, [index], [stranger])[0])
    return shown["full"]["name"], {name: card["src"] for name, card in shown.items()}


def _differences(audit: Audit, protocol: str, quantity: str) -> Markup:
    pairs = audit.comparisons.query("protocol == @protocol and quantity == @quantity")
    table = pairs[list(PAIR_TITLES)].assign(
        p_adjusted=pairs["p_adjusted"].map(tables.p_value), higher=pairs["higher"].replace("", "neither")
    )
    return Markup(tables.to_html(table.rename(columns=PAIR_TITLES), labelled=True)) if len(table) else Markup()


def _gap_rows(time_gaps: pd.DataFrame) -> dict[str, list[dict[str, Any]]]:
    """For each model, a row of bars for each gap. The bars call a row's label its `model`."""
    by_model: dict[str, list[dict[str, Any]]] = {}
    for (model, gap), variants_at_gap in time_gaps.groupby(["model", "gap"], sort=False):
        bars: dict[str, Any] = {"model": f"{gap}, {count(variants_at_gap['n_identities'].iloc[0], 'animal')}"}
        for row in variants_at_gap.to_dict("records"):
            bars |= Estimate.from_columns(row, "top_match").columns(row["variant"])
        by_model.setdefault(model, []).append(bars)
    return by_model


def render_report(
    audit: Audit, masks: pd.DataFrame, commands: Commands, files: Sequence[str], photo_list: str = "photos.csv"
) -> str:
    """`masks` is the result of `rank_masks`. `files` are written beside the report, and `photo_list` is among them."""
    photos = audit.photos
    answers = Answers(audit)
    advice = advise(answers, commands)
    example_name, example = _example(photos, masks)
    by_protocol = dict(iter(without_meaningless(audit.table, tables.AT_CHANCE).groupby("protocol", sort=False)))
    contradicted = photos.table.query("side_flag != ''").head(SUSPECTS)
    suspects = audit.suspects.head(SUSPECTS)

    def html(rows: pd.DataFrame, columns: Sequence[str] | None = None) -> Markup:
        return Markup(tables.to_html(tables.select(rows, ["model", *columns]) if columns else rows, labelled=True))

    return render(
        "report.html",
        audit=audit,
        photos=photos,
        answers=answers,
        advice=advice,
        limits=answers.limits([issue for step in advice for issue in step.issues]),
        commands=commands,
        by_protocol=by_protocol,
        bg_fg_doubt=of_kind(doubtful_labels(photos, answers.protocol), "encounters_from_appearance"),
        mistakes={
            model.name: [_mistake(model, photos, case) for case in audit.worst[model.name].itertuples()]
            for model in audit.models
        },
        gap_rows=_gap_rows(audit.time_gaps),
        suspects=[_suspect(photos, case, suspects["photo"], commands) for case in suspects.itertuples()],
        contradicted=[
            _card(photos, row.Index, f"Given as {row.side}, {row.side_flag}") for row in contradicted.itertuples()
        ],
        doubtful=cards(photos, masks.head(DOUBTFUL_MASKS)),
        summary=data_summary(photos),
        example=example,
        example_name=example_name,
        files=files,
        photo_list=photo_list,
        versions={name: metadata.version(name) for name in ("jaguar-utils", "torch", "timm", "transformers")},
        html=html,
        differences=lambda protocol, quantity: _differences(audit, protocol, quantity),
    )
