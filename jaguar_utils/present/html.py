"""Pages that are one file each, with their pictures inside."""

import base64
import io
import re
from typing import Any

import jinja2
from markupsafe import Markup, escape
from PIL import Image

from jaguar_utils.data.frames import Picture


def thumbnail(picture: Picture, longest: int = 280) -> str:
    """As the `src` of an image."""
    image, buffer = Image.fromarray(picture), io.BytesIO()
    image.thumbnail((longest, longest))
    image.save(buffer, "JPEG", quality=80, optimize=True)
    return "data:image/jpeg;base64," + base64.b64encode(buffer.getvalue()).decode()


def coded(text: str) -> Markup:
    """A message, with what it has in backticks set as code."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", escape(text)))


def render(template: str, **values: Any) -> str:
    """Whatever is not `Markup` is escaped."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("jaguar_utils.present"), autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.policies["json.dumps_kwargs"] = {}  # not sorted: Bokeh defines each object where it first comes
    return environment.get_template(template).render(coded=coded, **values)
