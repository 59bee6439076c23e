"""`jaguar store`."""

from typing import Annotated

import typer

from jaguar_utils.runtime.errors import count


def command(
    prune: Annotated[bool, typer.Option("--prune", help="Remove what has not been used lately.")] = False,
    days: Annotated[int, typer.Option(min=0, help="How many days count as lately. 0 means everything is unused.")] = 30,
) -> None:
    """Show the size of the store, which keeps every costly result. Whatever is removed is computed again if needed."""
    from jaguar_utils.runtime import store, store_size

    print(f"The store is {store.root()}. JAGUAR_CACHE moves it.\n")
    entries = store_size.entries()
    print(store_size.describe(entries, days))
    unused = [entry for entry in entries if entry.unused_for(days)]
    if prune:
        store.check()
        sizes = [size for entry in unused if (size := entry.remove())]
        print(f"\nRemoved {count(len(sizes), 'unused entry', 'unused entries')}, or {store_size.in_units(sum(sizes))}.")
        print("A file that is not as the store wrote it is never removed.")
    elif unused:
        print(f"\nAdd --prune to remove the unused {store_size.in_units(sum(entry.size for entry in unused))}.")
