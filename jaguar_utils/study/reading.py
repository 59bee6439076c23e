"""The settings in which a user says how their files are to be read."""

import re
from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from jaguar_utils.runtime.errors import choices
from jaguar_utils.runtime.settings import Keyword, Names, Settings, at_commas, keyword

READING = ("columns", "layout", "unidentified", "identified", "drawn_on")
TOLD_COLUMNS = (
    "path",
    "identity",
    "mask",
    "plate",
    "side",
    "encounter",
    "site",
    "date",
    "bbox",
    "corners",
    "theta",
    "split",
    "keypoints",
    "species",
)
LAYOUT_NAMES = ("identity", "site", "side", "encounter", "date", "split", "species")


class ReadSettings(Settings):
    """What the user says about their files, in place of a guess."""

    columns: dict[str, str] = Field(default_factory=dict)
    layout: str | None = None
    unidentified: Names = ()
    identified: Names = ()
    drawn_on: Annotated[Literal["upright", "stored", "stretched"], Keyword] | None = None

    @field_validator("columns", mode="before")
    @classmethod
    def _pairs(cls, given: Any) -> Any:
        if isinstance(given, str | list):
            given = dict(str(pair).partition("=")[::2] for pair in at_commas(given))
        pairs = {keyword(name): title for name, title in given.items()} if isinstance(given, dict) else {}
        if unknown := [name for name in pairs if name not in TOLD_COLUMNS or not pairs[name]]:
            fix = choices(unknown[0], TOLD_COLUMNS).removesuffix(".")
            raise ValueError(f"must be written as identity=YOUR_COLUMN, with commas between several. {fix}")
        return pairs or given

    @field_validator("layout")
    @classmethod
    def _known_places(cls, layout: str | None) -> str | None:
        names = re.findall(r"\{(.*?)\}", layout or "")
        if layout is not None and (not names or len({*names} & {*LAYOUT_NAMES}) < len(names)):
            known = ", ".join(f"{{{name}}}" for name in LAYOUT_NAMES)
            form = 'must be like "{site}/{identity}", with * for any other folder'
            raise ValueError(f"{form}. Each of these may be used once: {known}")
        return layout
