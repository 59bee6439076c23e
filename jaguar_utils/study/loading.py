"""Read a study from its YAML file or from a command's arguments."""

import ipaddress
import os
from pathlib import Path
from typing import Any

import yaml

from jaguar_utils.runtime.errors import UserError
from jaguar_utils.runtime.files import MAX_STUDY_BYTES, data_folder, read_text
from jaguar_utils.runtime.model_names import with_paths
from jaguar_utils.runtime.settings import ADDRESS
from jaguar_utils.study.reading import READING
from jaguar_utils.study.settings import Study, is_download

STUDIES = Path(__file__).with_name("built_in")
DEFAULT_MODELS = ("resnet18", "dinov2-small")
# A study that extends another and changes its models or photos does not inherit these, which describe the old ones.
DEPENDENTS = {
    "models": ("control_models", "note"),
    "data": ("simulation", "credit", "masks", "exclude", "relabel", "detections", *READING),
}


class _Loader(yaml.BaseLoader):
    """Reads every value as text, for the study to type: plain YAML would make `no` false and `010` eight."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        settings: dict[Any, Any] = {}
        for key_node, value_node in node.value:
            key = str(self.construct_object(key_node, deep=True)).strip().lower().replace("-", "_")
            if key in settings:
                raise yaml.MarkedYAMLError(problem=f"{key!r} is given twice", problem_mark=key_node.start_mark)
            settings[key] = self.construct_object(value_node, deep=True)
        return {key: value for key, value in settings.items() if value not in ("", "null", "~")}


def _too_deep(value: Any, levels: int = 2) -> bool:
    """Whether it is nested deeper than any setting. With anchors, a few lines could expand to billions of values."""
    if isinstance(value, str):
        return False
    parts = value.values() if isinstance(value, dict) else value
    return not levels or any(_too_deep(part, levels - 1) for part in parts)


def _parse(file: Path) -> dict[str, Any]:
    try:
        settings = yaml.load(read_text(file, MAX_STUDY_BYTES), _Loader)
    except RecursionError:
        raise UserError(f"{file}: its brackets are nested too deeply. Write each setting as `name: value`.") from None
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        place = f"{file}, line {mark.line + 1}" if mark else file
        problem = getattr(error, "problem", None) or "unreadable characters"
        raise UserError(f"{place}: {problem}. Write each setting as `name: value`, indented with spaces.") from None
    if not isinstance(settings, dict):
        raise UserError(f"{file}: a study is a YAML file of `name: value` lines, such as `data: photos/manifest.csv`.")
    if deep := [name for name, value in settings.items() if _too_deep(value)]:
        raise UserError(f"{file}: {deep[0]} has lists within lists. Write one value, or one plain list.")
    return settings


def _absolute_paths(settings: dict[str, Any], folder: Path) -> dict[str, Any]:
    """The settings with their paths, which are relative to the study file, made absolute."""

    def path(text: str) -> Path:
        return (folder / Path(text.replace("\\", "/")).expanduser()).resolve()

    def name_or_folder(text: str) -> str:
        name = text.strip().replace("\\", "/")
        return str(folder / name) if "/" in name and (folder / name).is_dir() else text

    def model(text: str) -> str:
        return with_paths(text, lambda name: str(folder / Path(name).expanduser()), folder)

    def absolute(name: str, value: Any) -> Any:
        """A value of the wrong type is left for the study to refuse."""
        if isinstance(value, dict):
            return {key: absolute(f"{name}.{key}", part) for key, part in value.items()}
        if name in ("models", "control_models"):
            entries = value.split(",") if isinstance(value, str) else value
            return [model(entry) if isinstance(entry, str) else entry for entry in entries]
        if isinstance(value, list):
            return value
        if name in ("inpainter", "leaky_backbone", "training.backbone"):
            return name_or_folder(value)
        is_path = name in ("masks", "detections", "calibration") or name.startswith("checkpoints.")
        return path(value) if is_path or (name == "data" and not is_download(value)) else value

    return {name: absolute(name, value) for name, value in settings.items()}


def _read(file: Path, extended_by: tuple[Path, ...] = ()) -> dict[str, Any]:
    """The file's settings, over those of the study that it extends."""
    if file.resolve() in extended_by:
        raise UserError(f"{file}: extends itself. Name another study under `extends`, or delete that line.")
    settings = _absolute_paths(_parse(file), file.parent)
    base = {}
    if parent := str(settings.pop("extends", "")):
        beside = file.parent / parent.replace("\\", "/")
        base = _read(study_file(beside if beside.is_file() else parent), (*extended_by, file.resolve()))
    stale = {name for key, names in DEPENDENTS.items() if key in settings for name in names}
    base = {name: value for name, value in base.items() if name not in stale}
    if isinstance(settings.get("training"), dict) and isinstance(base.get("training"), dict):
        settings["training"] = base["training"] | settings["training"]
    return {**base, "name": file.stem, **settings}


def study_file(study: str | os.PathLike[str]) -> Path:
    """The file of a study that is given by name or by path."""
    shipped = {file.stem: file for file in sorted(STUDIES.glob("*.yml"))}
    file = shipped.get(str(study), Path(study).expanduser())
    if file.is_dir() or (file.is_file() and file.suffix.lower() in (".csv", ".tsv", ".xlsx")):
        raise UserError(f"{file}: is photos, not a study. Write `data: {study}` in a YAML file, and give that.")
    if not file.is_file():
        raise UserError(f"There is no study {str(study)!r}. Give the path of a YAML file, or: {', '.join(shipped)}.")
    return file.absolute()


def _is_local(address: str) -> bool:
    """Whether a scheduler is on this machine or its own network: a private IP address, or a name with no domain."""
    host = (ADDRESS.fullmatch(address) or {"host": ""})["host"].strip("[]")
    try:
        return ipaddress.ip_address(host).is_private
    except ValueError:
        return host[:1].isalpha() and "." not in host


def load_study(study: str | os.PathLike[str] = "demo", **overrides: Any) -> Study:
    """Load a study by its name or from its YAML file, and check its settings.

    Parameters:
        study: A built-in study's name, such as `demo`, or the path of a YAML file.
        **overrides: Settings to change. None keeps the study's own.
    Returns:
        A `Study`, which has each setting as an attribute. `study.replace(...)` gives a checked copy with others.
    Example:
        >>> load_study("demo", models="sift, resnet18").models
        ('sift', 'resnet18')
    """
    file = study_file(study)
    written = Study.checked(_read(file), str(file))
    changes = {name: value for name, value in overrides.items() if value is not None}
    # A scheduler can make its client run anything, and a study file may have come from anyone.
    if written.scheduler and "scheduler" not in changes and not _is_local(written.scheduler):
        fix = "If you trust it, give it as --scheduler, or by a private address or a name with no dots."
        raise UserError(f"{file}: its scheduler, {written.scheduler}, may be outside your own network. {fix}")
    return written.replace(**changes)


def study_from_data(data: str | os.PathLike[str], **settings: Any) -> Study:
    """Make a study from a command's arguments, named after the manifest's folder."""
    if is_download(data):
        return Study.checked({"name": str(data), "data": data, **settings}, "Argument")
    path = Path(data).expanduser().absolute()
    name = path.resolve().name if path.is_dir() else f"{path.resolve().parent.name}/{path.name}"
    return Study.checked({"name": name or "photos", "data": path, **settings}, "Argument")


def is_study(data: object) -> bool:
    if not isinstance(data, str | os.PathLike):
        return False
    path = Path(data)
    # Run from `JAGUAR_DATA`, a study's name may also be that of the folder which it downloaded.
    users_own = path.exists() and path.absolute().parent.resolve() != data_folder().resolve()
    return path.suffix.lower() in (".yml", ".yaml") or (not users_own and (STUDIES / f"{data}.yml").is_file())


def study_for(data: str | os.PathLike[str] | Study, **options: Any) -> Study:
    """Load `data` if it is a study, or else make one of it. An option that is None keeps the study's own setting."""
    given = {name: value for name, value in options.items() if value is not None}
    if isinstance(data, Study):
        return data.replace(**given)
    return load_study(data, **given) if is_study(data) else study_from_data(data, **{"models": DEFAULT_MODELS} | given)
