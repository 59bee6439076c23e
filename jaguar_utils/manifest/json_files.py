"""Read another program's JSON file into a pydantic model."""

from pathlib import Path
from typing import Annotated, TypeVar

from pydantic import BaseModel, BeforeValidator, ValidationError

from jaguar_utils.runtime.errors import UserError
from jaguar_utils.runtime.files import read_text

Id = Annotated[str, BeforeValidator(str)]  # a number or a text
Parsed = TypeVar("Parsed", bound=BaseModel)


def read_json(file: Path, form: type[Parsed], called: str) -> Parsed:
    try:
        return form.model_validate_json(read_text(file))
    except ValidationError as error:
        first = error.errors()[0]
        cause = f"{'.'.join(map(str, first['loc']))}: {first['msg']}".removeprefix(": ")
        raise UserError(f"{file}: is not {called} ({cause}).") from None
