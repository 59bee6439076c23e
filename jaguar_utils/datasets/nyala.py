"""Nyala antelopes, photographed from both sides. Their paths are SPLIT/ANIMAL/N_leftphoto.jpg and N_rightphoto.jpg."""

import pandas as pd

from jaguar_utils.datasets.sources import Files, Part, PublicSet

ADDRESS = "https://github.com/tvanzyl/wildlife_reidentification/archive/d58c9b5260b33755919034fd59c81dd073ed19b2.tar.gz"
# A few files are there twice, the second time as `N_leftphoto(1).jpg`. Those do not fit this.
PATH = r"(?P<split>train|test)/(?P<identity>\d+)/(?P<encounter>\d+)_(?P<side>left|right)photo\.jpg"


def labels(files: Files) -> pd.DataFrame:
    paths = pd.Series(list(files), dtype="str")
    return paths.str.extract(PATH).assign(path=paths)


NYALA = PublicSet(
    title="the nyala",
    credit="Dlamini and van Zyl, 2020",
    licence="none is stated, so ask the authors before you publish or pass on the photos",
    parts=(
        Part(
            description="photos",
            addresses=(ADDRESS,),
            size=500_000_000,
            pattern=PATH,
            count=1934,
            digest="af17ba8a8a58956dc0a826c1fac097f3",
        ),
    ),
    labels=labels,
    notes=(
        "The source gives no dates or places. Photos with the same number in their names, one of each flank, are taken "
        "for one encounter. That is our inference, and two numbers may be from the same day.",
        "Many photos show parts of other animals, beside or behind the labelled one.",
    ),
)
