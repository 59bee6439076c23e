"""`read_manifest`: from whatever the user gives to one checked table."""

from pathlib import Path

from jaguar_utils.manifest.formats import camtrap_dp, coco, data_frame, folders, kaggle, photo_list, spreadsheet
from jaguar_utils.manifest.table import Manifest
from jaguar_utils.manifest.validation import validate
from jaguar_utils.study.reading import ReadSettings

# Each is tried in turn, and gives None for data that is not in its format.
CONVERTERS = (
    kaggle.convert,
    data_frame.convert,
    camtrap_dp.convert,
    coco.convert,
    folders.convert,
    photo_list.convert,
    spreadsheet.convert,
)


def read_manifest(data: Path, split: str | None = None, settings: ReadSettings | None = None) -> Manifest:
    """Read a file or a folder, whatever its format. A folder that holds a manifest stands for that file."""
    settings = settings or ReadSettings()
    data = spreadsheet.manifest_in(data) or data
    raw = next(filter(None, (convert(data, settings) for convert in CONVERTERS)))
    return validate(raw, split, settings)
