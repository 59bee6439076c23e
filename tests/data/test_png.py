import imagecodecs
import numpy as np
import pytest
from PIL import Image, PngImagePlugin

from jaguar_utils.data.decoding import plain_png, read_photo
from jaguar_utils.runtime.errors import UserError

PIXELS = np.random.default_rng(0).integers(256, size=(30, 50, 4), dtype=np.uint8)


def text(key, value):
    info = PngImagePlugin.PngInfo()
    info.add_itxt(key, value)
    return info


@pytest.mark.parametrize("channels", [3, 4])
def test_the_quick_decoder_gives_the_pixels_as_they_were_saved(tmp_path, channels):
    info = text("Comment", "camera 7")
    info.add(b"gAMA", (100_000).to_bytes(4))
    Image.fromarray(PIXELS[..., :channels]).save(tmp_path / "a.png", pnginfo=info)
    np.testing.assert_array_equal(plain_png(tmp_path / "a.png"), PIXELS[..., :channels])
    frame = read_photo(tmp_path / "a.png", None)
    np.testing.assert_array_equal(frame.rgb, PIXELS[..., :3])
    np.testing.assert_array_equal(frame.mask, (PIXELS[..., 3] > 127) & (channels == 4))


@pytest.mark.parametrize("home", ["exif", "xmp", "raw profile"])
def test_an_orientation_is_applied_wherever_the_png_keeps_it(tmp_path, home):
    exif = Image.Exif()
    exif[0x0112] = 6
    options = {
        "exif": {"exif": exif},
        "xmp": {"pnginfo": text("XML:com.adobe.xmp", '<x tiff:Orientation="6"/>')},
        "raw profile": {"pnginfo": text("Raw profile type exif", f"\nexif\n0\n{exif.tobytes().hex()}")},
    }
    Image.fromarray(PIXELS).save(tmp_path / "a.png", **options[home])
    np.testing.assert_array_equal(read_photo(tmp_path / "a.png", None).rgb, np.rot90(PIXELS[..., :3], -1))


def test_a_transparent_colour_is_a_mask(tmp_path):
    Image.fromarray(PIXELS[..., :3]).save(tmp_path / "a.png", transparency=tuple(PIXELS[0, 0, :3].tolist()))
    assert np.flatnonzero(~read_photo(tmp_path / "a.png", None).mask).tolist() == [0]


@pytest.mark.parametrize("damage", ["cut", "changed"])
def test_a_damaged_png_is_refused(tmp_path, damage):
    data = bytearray(imagecodecs.png_encode(PIXELS))
    data[len(data) // 2] ^= 1
    (tmp_path / "a.png").write_bytes(data[: len(data) // 2] if damage == "cut" else data)
    with pytest.raises(UserError, match=r"a\.png cannot be decoded"):
        read_photo(tmp_path / "a.png", None)
