"""The base of all typed settings, and the messages for wrong ones."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, field_validator

from jaguar_utils.runtime.errors import UserError, choices

ADDRESS = re.compile(r"(?:(?:tcp|tls)://)?(?P<host>[\w.-]+|\[[\da-f:]+\]):\d{1,5}", re.IGNORECASE | re.ASCII)


def _refuse_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("must be a number")
    return value


def keyword(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def at_commas(given: Any) -> Any:
    names = given.split(",") if isinstance(given, str) else given
    if not isinstance(names, list | tuple):
        return names
    return [os.fspath(name) if isinstance(name, Path) else name for name in names if str(name).strip()]


AtCommas = BeforeValidator(at_commas)
Names = Annotated[tuple[str, ...], AtCommas]
Keyword = BeforeValidator(keyword)
Integer = Annotated[int, BeforeValidator(_refuse_boolean)]
Number = Annotated[float, BeforeValidator(_refuse_boolean)]


class Settings(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, coerce_numbers_to_str=True, str_strip_whitespace=True, allow_inf_nan=False
    )

    @classmethod
    def checked(cls, settings: Mapping[str, Any], source: str) -> Self:
        """Validate the settings, or raise an error that lists each wrong one after the name of their `source`."""
        try:
            return cls.model_validate(settings)
        except ValidationError as error:
            raise UserError("\n".join(f"{source}: {_explain(wrong, cls)}" for wrong in error.errors())) from None

    def replace(self, **changes: Any) -> Self:
        """Return a copy with these settings changed. An unknown name or an impossible value raises `ValueError`."""
        given = {name: getattr(self, name) for name in self.model_fields_set}
        return self.checked(given | changes, "Setting")


class RunSettings(Settings):
    """Where costly steps run, where their weights are if not on the hub, and the seed of everything random."""

    checkpoints: dict[str, Path] = Field(default_factory=dict)
    seed: Integer = Field(0, ge=0)
    device: Annotated[str, Keyword] = "auto"
    scheduler: str | None = None

    @field_validator("checkpoints")
    @classmethod
    def _standard_names_and_paths(cls, folders: dict[str, Path]) -> dict[str, Path]:
        return {name.lower().replace("_", "-"): folder.expanduser().absolute() for name, folder in folders.items()}

    @field_validator("device")
    @classmethod
    def _known_device(cls, device: str) -> str:
        if not re.fullmatch(r"auto|cpu|mps|cuda(:[0-9]+)?", device):
            raise ValueError("must be auto, cpu, cuda, cuda:N or mps")
        return device

    @field_validator("scheduler")
    @classmethod
    def _valid_address(cls, address: str | None) -> str | None:
        if address is None or address.lower() == "none":
            return None
        if not ADDRESS.fullmatch(address) or int(address.rpartition(":")[2]) >= 2**16:
            raise ValueError("must be a Dask scheduler's address, such as tcp://127.0.0.1:8786, or none")
        return address.lower()

    @property
    def own_device(self) -> str:
        """The device of this machine. With a cluster, `device` names the workers', and this one may have no GPU."""
        return "auto" if self.scheduler and self.device != "cpu" else self.device


def _explain(error: Any, group: Any) -> str:
    """Reword one of pydantic's errors in a group of settings, which is a subclass of `Settings`."""
    path = error["loc"]
    name = ".".join(map(str, path))
    match error:
        case {"type": "extra_forbidden"}:
            if len(path) > 1:  # in a nested group, which may be optional
                nested = group.model_fields[path[0]].annotation
                group = (get_args(nested) or [nested])[0]
            return f"there is no setting {name!r}. {choices(str(path[-1]), sorted(group.model_fields))}"
        case {"type": "missing"}:
            return f"the setting {name!r} is missing. Add a line such as `data: photos/manifest.csv`."
        case {"type": "string_type", "input": dict(pair)} if len(pair) == 1:
            [(before, after)] = pair.items()
            return f"{path[0]} holds `{before}: {after}`. A name has no space after its colon: {before}:{after}."
        case {"type": "bool_parsing"}:
            return f"{name} is {error['input']!r}, but it must be true or false."
        case {"loc": ["version"]}:
            return f"version {error['input']} is not one that this release reads. It reads version 1; try upgrading."
    rule = error["msg"].removeprefix("Value error, ").replace("Input", "it")
    return f"{name} is {error['input']!r}, but {rule}."
