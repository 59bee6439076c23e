"""One module for each file format. `read_data` chooses among them."""

from pathlib import Path

from jaguar_utils.data.file_search import resolve_paths
from jaguar_utils.data.manifest import Manifest
from jaguar_utils.data.readers import data_frame
from jaguar_utils.data.readers.coco import read_coco
from jaguar_utils.data.readers.folders import read_folders
from jaguar_utils.data.readers.kaggle import kaggle_folder, read_kaggle
from jaguar_utils.data.readers.table import manifest_in, read_manifest


def read_data(data: Path, split: str | None = None, search: bool = True) -> Manifest:
    """Read `data`, whatever its format, as a manifest. `search` looks for the files that are not where it says.

    To add a format, write a module in this folder, and two lines here.
    """
    if data.suffix == data_frame.SUFFIX:
        return resolve_paths(data_frame.read_data_frame(data, split))
    if folder := kaggle_folder(data):
        return read_kaggle(folder, split)
    if data.is_dir() and not manifest_in(data):
        return read_folders(data, split)
    read = read_coco if data.suffix.casefold() == ".json" and data.is_file() else read_manifest
    return resolve_paths(read(data, split)) if search else read(data, split)
