"""`report.html`: one file that needs no network and no script."""

from collections.abc import Sequence
from importlib import metadata
from typing import Any

import pandas as pd
from markupsafe import Markup

from jaguar_utils.auditing import caveats
from jaguar_utils.auditing.audit import Audit
from jaguar_utils.auditing.verdicts import above_chance, without_meaningless
from jaguar_utils.curation.appearance import describe_frame
from jaguar_utils.imaging.variants import variants
from jaguar_utils.photos.collection import Photos
from jaguar_utils.present import tables
from jaguar_utils.present.advice import Commands, advise
from jaguar_utils.present.answers import Answers, percent
from jaguar_utils.present.mask_sheet import LARGE, cards
from jaguar_utils.present.photo_plots import brightening, thumbnail
from jaguar_utils.present.templating import render

DOUBTFUL_MASKS, SUSPECTS, EXAMPLES = 6, 8, 40
Card = dict[str, str]


def _card(photos: Photos, index: int, role: str) -> Card:
    frame, name = photos.frame(index), photos.table["name"][index]
    table = brightening(frame)
    return {
        "src": thumbnail(frame.rgb if table is None else table[frame.rgb], LARGE),
        "role": role,
        "name": name if table is None else f"{name}, brightened",
    }


def _mistake(photos: Photos, case: Any) -> list[Card]:
    """A query, the first photo of its own animal, and the wrong top match."""
    animal, wrong = photos.identities[case.query], photos.identities[case.wrong]
    return [
        _card(photos, case.query, f"Query: animal “{animal}”"),
        _card(photos, case.right, f"The same animal, ranked no. {case.wrong_ahead + 1:,}"),
        _card(photos, case.wrong, f"Top match, wrong: animal “{wrong}”"),
    ]


def _suspect(photos: Photos, case: Any) -> list[Card]:
    """A doubtful photo, the animal that it resembles, and the one that its label names."""
    own = photos.table.drop(index=case.photo).query("identity == @case.identity")
    same_side = own.sort_values("side", key=lambda sides: sides != photos.table["side"][case.photo], kind="stable")
    return [
        _card(photos, case.photo, f"Labelled as animal “{case.identity}” (score {case.score:.1f})"),
        _card(photos, case.match, f"Looks like animal “{case.suggested_identity}”"),
        *(_card(photos, index, f"Another photo of “{case.identity}”") for index in same_side.index[:1]),
    ]


def _example(photos: Photos, masks: pd.DataFrame) -> tuple[str, dict[str, str]]:
    """The name and the variants of a photo that shows them well: by day, from the side, with a sound mask."""
    sided = photos.table["side"][masks.index] != ""
    order = (masks.index[sided] if sided.any() else masks.index).tolist()

    def unclear(index: int) -> tuple[bool, float]:
        """A mask that misses some of the coat, or takes in scenery, makes the colours of the two alike."""
        looks = describe_frame(frame := photos.frame(index))
        return brightening(frame) is not None, float(looks["coat"] @ looks["scene"]) - frame.mask.mean()

    index = min(order[len(order) // 2 :][-EXAMPLES:], key=unclear)
    frame = photos.frame(index)
    table = brightening(frame)
    made = {name: make(frame) for name, make in variants(photos.study).items()}
    shown = {name: thumbnail(picture if table is None else table[picture], LARGE) for name, picture in made.items()}
    return photos.table["name"][index] + ("" if table is None else ", brightened"), shown


def _differences(audit: Audit, protocol: str, quantity: str) -> Markup:
    pairs = audit.comparisons.query("protocol == @protocol and quantity == @quantity")
    table = pd.DataFrame(
        {
            "first": pairs["model_a"],
            "second": pairs["model_b"],
            "difference": pairs["difference"],
            "difference_low": pairs["low"],
            "difference_high": pairs["high"],
            "adjusted p": pairs["p_adjusted"].map(tables.p_value),
            "clearly higher": pairs["higher"].replace("", "neither"),
        }
    )
    return Markup(tables.to_html(table, labelled=True)) if len(table) else Markup()


def render_report(audit: Audit, masks: pd.DataFrame, commands: Commands, files: Sequence[str]) -> str:
    """`masks` is the result of `rank_masks`, and `files` are those that are written beside the report."""
    photos, answers = audit.photos, Answers.of(audit)
    advice, (example_name, example) = advise(answers, commands), _example(photos, masks)
    by_protocol = dict(iter(without_meaningless(audit.table, tables.AT_CHANCE).groupby("protocol", sort=False)))
    contradicted = photos.table.query("side_flag != ''").head(SUSPECTS)

    def html(rows: pd.DataFrame, columns: Sequence[str] | None = None) -> Markup:
        return Markup(tables.to_html(tables.select(rows, ["model", *columns]) if columns else rows, labelled=True))

    return render(
        "report.html",
        audit=audit,
        photos=photos,
        answers=answers,
        advice=advice,
        limits=answers.limits(why for step in advice for why in step.why),
        commands=commands,
        by_protocol=by_protocol,
        words=caveats.protocol_words(photos),
        bg_fg_doubt=caveats.GUESSED if photos.encounters_from == "appearance" and answers.protocol != "paper" else "",
        mistakes={name: [_mistake(photos, case) for case in cases.itertuples()] for name, cases in audit.worst.items()},
        suspects=[_suspect(photos, case) for case in audit.suspects.head(SUSPECTS).itertuples()],
        contradicted=[_card(photos, r.Index, f"Given as {r.side}, {r.side_flag}") for r in contradicted.itertuples()],
        doubtful=cards(photos, masks.head(DOUBTFUL_MASKS)),
        summary=caveats.data_summary(photos),
        example=example,
        example_name=example_name,
        files=files,
        versions={name: metadata.version(name) for name in ("jaguar-utils", "torch", "timm", "transformers")},
        html=html,
        differences=lambda protocol, quantity: _differences(audit, protocol, quantity),
        above_chance=above_chance,
        percent=percent,
    )
