"""Commands for the user to paste."""

import re
import shlex
import sys


def _for_windows(word: str) -> str:
    """Both cmd and PowerShell keep a word whole in double quotes. Bare, they may part it at a comma, `&` or `;`."""
    if re.fullmatch(r"[\w./\\:-]+", word):
        return word
    escaped = re.sub(r'\\+(?="|$)|"', r"\g<0>\g<0>", word)  # a quote is doubled, as are the backslashes before one
    return f'"{escaped}"'


def command_line(*words: object) -> str:
    """These words, quoted for this machine's shell."""
    quote = _for_windows if sys.platform == "win32" else shlex.quote
    return " ".join(quote(str(word)) for word in words)
