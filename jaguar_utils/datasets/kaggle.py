"""Download the files of a Kaggle competition."""

from pathlib import Path

from jaguar_utils.runtime.errors import UserError, missing_libraries, one_line, raise_any
from jaguar_utils.runtime.parallel import announce

RULES = "https://www.kaggle.com/competitions/{}/rules"
OR_BY_HAND = "Or download the files yourself, and set `data` to their folder."


def _no_account(competition: str, problem: str) -> str:
    return (
        f"The photos of {competition} cannot be fetched ({problem}). Make a token at https://www.kaggle.com/settings, "
        f"put it in KAGGLE_API_TOKEN, and accept the rules at {RULES.format(competition)}. {OR_BY_HAND}"
    )


def _cached(competition: str) -> Path | None:
    """The folder, if it is downloaded. kagglehub would ask the server, and so each chapter would need the network."""
    from kagglehub.cache import Cache
    from kagglehub.handle import CompetitionHandle

    found = Cache().load_from_cache(CompetitionHandle(competition))
    return Path(found) if found else None


def missing_competition(competition: str) -> list[str]:
    """Messages on what a download needs and does not have, checked without the network."""
    if absent := missing_libraries("kagglehub"):
        return absent
    from kagglehub.config import get_kaggle_credentials
    from kagglesdk.kaggle_env import is_in_kaggle_notebook

    try:
        ready = _cached(competition) or is_in_kaggle_notebook() or get_kaggle_credentials()
    except ValueError as error:
        return [_no_account(competition, str(error))]
    return [] if ready else [_no_account(competition, "there are no Kaggle credentials")]


def fetch_competition(competition: str) -> Path:
    """The folder of the competition's files, downloaded once."""
    raise_any(missing_competition(competition))
    import kagglehub

    if folder := _cached(competition):
        return folder
    announce(f"Downloading the Kaggle competition {competition}")
    try:
        return Path(kagglehub.competition_download(competition))
    except Exception as error:  # kagglehub raises its own errors, its HTTP library's, and the system's
        status = getattr(getattr(error, "response", None), "status_code", None)
        if status == 401:
            raise UserError(_no_account(competition, "Kaggle refuses the credentials")) from error
        cause, fix = one_line(error, 100), "Check the competition's name, the connection and the free disk space."
        if status == 403:
            cause, fix = "Kaggle refuses this account", f"Accept the rules at {RULES.format(competition)}."
        raise UserError(f"The photos of {competition} cannot be fetched ({cause}). {fix} {OR_BY_HAND}") from error
