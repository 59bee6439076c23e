import re

import numpy as np
from bs4 import BeautifulSoup
from PIL import Image

from helpers import body, edit, photos_of
from jaguar_utils.present.mask_sheet import contact_sheet, rank_masks


def test_the_contact_sheet_has_every_mask_and_the_doubtful_first(manifest):
    rows, columns = np.indices(body().shape)
    for name, mask in (("inverted.png", ~body()), ("ragged.png", body() & ((rows < 20) | (columns < 30)))):
        Image.fromarray(mask).save(manifest.parent / name)
    edit(manifest, lambda table: table.assign(mask=["mask.png"] * 30 + ["ragged.png", "inverted.png"]))
    photos = photos_of(manifest)
    captions = BeautifulSoup(contact_sheet(photos, rank_masks(photos)), "html.parser")("figcaption")
    inverted, ragged = (re.sub(r"\s", "", caption.text) for caption in captions[:2])
    assert (inverted.endswith("probablyinverted3-3-1.png"), ragged.endswith("3-3-0.png")) == (True, True)
    assert len(captions) == 32
