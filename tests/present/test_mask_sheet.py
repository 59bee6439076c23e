import re

import numpy as np
from bs4 import BeautifulSoup
from PIL import Image

from helpers import blocks, body, edit, photos_of
from jaguar_utils import lab
from jaguar_utils.present.mask_sheet import contact_sheet, rank_masks


def test_the_contact_sheet_has_every_mask_and_the_doubtful_first(manifest):
    rows, columns = np.indices(body().shape)
    for name, mask in (("inverted.png", ~body()), ("ragged.png", body() & ((rows < 20) | (columns < 30)))):
        Image.fromarray(mask).save(manifest.parent / name)
    edit(manifest, lambda table: table.assign(mask=["mask.png"] * 30 + ["ragged.png", "inverted.png"]))
    photos = photos_of(manifest)
    captions = BeautifulSoup(contact_sheet(photos, rank_masks(photos)), "html.parser")("figcaption")
    inverted, ragged = (re.sub(r"\s", "", caption.text) for caption in captions[:2])
    assert inverted.endswith("probablyinverted3-3-1.png--exclude3-3-1.png")
    assert ragged.endswith("--exclude3-3-0.png")
    assert len(captions) == 32


def test_a_photo_in_which_no_animal_was_found_is_not_dimmed():
    photo = blocks(0)
    assert np.array_equal(lab.draw_outline(lab.Frame(photo, np.zeros(photo.shape[:2], bool))), photo)
