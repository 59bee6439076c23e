"""`read_data`: from whatever the user gives to a manifest whose paths, boxes and masks fit the files."""

from collections.abc import Callable
from pathlib import Path

from jaguar_utils.manifest.file_search import resolve_paths
from jaguar_utils.manifest.formats import camtrap_dp, data_frame
from jaguar_utils.manifest.formats.coco import read_coco
from jaguar_utils.manifest.formats.folders import read_folders
from jaguar_utils.manifest.formats.kaggle import kaggle_folder, read_kaggle
from jaguar_utils.manifest.formats.spreadsheet import manifest_in, read_manifest
from jaguar_utils.manifest.table import AS_IT_IS, Manifest
from jaguar_utils.photos.annotations import fit_annotations
from jaguar_utils.study.settings import ReadSettings


def read_data(data: Path, split: str | None = None, how: ReadSettings = AS_IT_IS, search: bool = True) -> Manifest:
    """Read `data`, whatever its format. `search` looks for the files that are not where it says, and opens them.

    To add a format, write a module in `readers`, and two lines here.
    """
    if folder := kaggle_folder(data):
        return read_kaggle(folder, split)
    if data.is_dir() and not manifest_in(data):
        if not (data / camtrap_dp.DESCRIPTOR).is_file():
            return read_folders(data, split, how)
        data /= camtrap_dp.DESCRIPTOR
    read: Callable[[Path, str | None, ReadSettings], Manifest] = read_manifest
    if data.name.casefold() == camtrap_dp.DESCRIPTOR:
        read = camtrap_dp.read_camtrap_dp
    elif data.suffix.casefold() == ".json" and data.is_file():
        read = read_coco
    elif data.suffix == data_frame.SUFFIX:
        read = data_frame.read_data_frame
    manifest = read(data, split, how)
    return fit_annotations(resolve_paths(manifest), how.drawn_on) if search else manifest
