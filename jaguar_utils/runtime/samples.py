"""Look at a few of many things, where that is enough."""

import math
from typing import Any


def evenly_spaced(items: Any, most: int) -> Any:
    """At most this many items of a list or an array, or rows of a table, from its whole length."""
    return items[:: math.ceil(len(items) / most) or 1]
