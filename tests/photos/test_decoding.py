import cv2
import numpy as np
import pytest
from PIL import Image, PngImagePlugin

from helpers import blocks, body
from jaguar_utils.photos.decoding import read_mask, read_photo, to_frame
from jaguar_utils.runtime.errors import UserError

RGB = blocks(0)
MASK = body()
MASK[8:16, 24:40] = True  # lopsided both ways
GREY = MASK.astype(np.uint8)
PIXELS = np.random.default_rng(0).integers(256, size=(30, 50, 4), dtype=np.uint8)


def decode(photo, mask, box, size):
    return to_frame(read_photo(photo, mask), box, size)


@pytest.fixture
def save(tmp_path):
    def save(name, picture, **options):
        (picture if isinstance(picture, Image.Image) else Image.fromarray(picture)).save(tmp_path / name, **options)
        return tmp_path / name

    return save


def paletted():
    image = Image.fromarray(GREY)
    image.putpalette([0, 0, 0, 128, 0, 0])
    return image


@pytest.mark.parametrize(
    ("name", "picture"),
    [
        ("bits.png", MASK),
        ("ones.png", GREY),
        ("bytes.png", GREY * 255),
        ("deep.png", GREY.astype(np.uint16) * 65535),
        ("lossy.jpg", GREY * 255),
        ("palette.png", paletted()),
        ("colour.png", np.dstack([GREY * 255] * 3)),
        ("opaque.png", np.dstack([GREY * 255] * 3 + [np.full_like(GREY, 255)])),
        ("cut-out.png", np.dstack([RGB, GREY * 255])),
        ("black-shape.png", np.dstack([GREY * 0] * 3 + [GREY * 255])),
        ("white-shape.png", np.dstack([GREY * 0 + 255] * 3 + [GREY * 255])),
        ("clear-edge.png", np.dstack([GREY * 255] * 3 + [np.pad(np.full_like(GREY, 255)[2:, 2:], 1)])),
        ("soft.png", cv2.blur(GREY * 255, (3, 1))),
        (
            "feathered.png",
            (np.where(MASK, 0.55, 0) * 255 + 0.45 * cv2.GaussianBlur(GREY * 255, (7, 7), 0)).astype("u1"),
        ),
        ("on-grey.png", GREY * 200 + 40),
    ],
)
def test_masks_read_alike(save, name, picture):
    np.testing.assert_array_equal(read_mask(save(name, picture)), MASK)


@pytest.mark.parametrize("palette", [None, [0, 0, 0, 64, 0, 0] + [224, 224, 192] * 254])
def test_a_label_map_does_not_lose_its_animal_to_a_brighter_outline(save, palette):
    image = Image.fromarray(np.where(MASK, GREY, cv2.dilate(GREY, np.ones((5, 5))) * 255))
    if palette:
        image.putpalette(palette)
    with pytest.raises(UserError, match="several shades"):
        read_mask(save("labels.png", image))


@pytest.mark.parametrize("size", [448, 40])
def test_the_colours_under_a_transparent_background_survive(save, size):
    alpha = decode(save("both.png", np.dstack([RGB, GREY * 255])), None, None, size)
    apart = decode(save("photo.png", RGB), save("mask.png", MASK), None, size)
    np.testing.assert_array_equal(alpha.rgb, apart.rgb)
    np.testing.assert_array_equal(alpha.mask, apart.mask)
    assert alpha.rgb[~alpha.mask].min() >= 29


STORED = {
    2: np.fliplr,
    3: lambda a: np.rot90(a, 2),
    4: np.flipud,
    5: lambda a: a.swapaxes(0, 1),
    6: np.rot90,
    7: lambda a: np.rot90(a, 2).swapaxes(0, 1),
    8: lambda a: np.rot90(a, -1),
}


@pytest.mark.parametrize("tag", STORED)
def test_exif_orientation_is_applied_and_the_mask_is_upright(save, tag):
    exif = Image.Exif()
    exif[0x0112] = tag
    frame = decode(save("photo.png", STORED[tag](RGB), exif=exif), save("mask.png", MASK), None, 448)
    np.testing.assert_array_equal(frame.rgb, RGB)
    np.testing.assert_array_equal(frame.mask, MASK)


@pytest.mark.parametrize("tag", STORED)
def test_an_uncompressed_tiff_is_turned_upright(save, tag):
    photo = save("photo.tif", STORED[tag](RGB[..., 0]), tiffinfo={0x0112: tag})
    np.testing.assert_array_equal(decode(photo, save("mask.png", MASK), None, 448).rgb[..., 0], RGB[..., 0])


def test_reducing_lets_no_colour_cross_the_outline(save):
    photo = np.where(MASK[..., None], [255, 0, 0], [0, 0, 255]).astype(np.uint8)
    frame = decode(save("photo.png", photo), save("mask.png", MASK), None, 29)
    assert frame.mask.shape == (24, 36)
    assert frame.rgb[~frame.mask][:, 0].max() == frame.rgb[frame.mask][:, 2].max() == 0
    assert frame.rgb.max(axis=2).min() >= 253


def test_a_box_crops_photo_and_mask_together(save):
    frame = decode(save("photo.png", RGB), save("mask.png", MASK), (10, 4, 70, 50), 448)
    np.testing.assert_array_equal(frame.rgb, RGB[4:54, 10:80])
    np.testing.assert_array_equal(frame.mask, MASK[4:54, 10:80])


def test_sixteen_bit_grey_keeps_its_shades(save):
    frame = decode(save("photo.png", RGB[..., 0].astype(np.uint16) * 257), save("mask.png", MASK), None, 448)
    np.testing.assert_array_equal(frame.rgb[..., 1], RGB[..., 0])


def test_twelve_bits_in_sixteen_are_not_read_as_black(save):
    with pytest.raises(UserError, match="uses 12 at most"):
        decode(save("photo.png", RGB[..., 0].astype(np.uint16) * 16), save("mask.png", MASK), None, 448)


@pytest.mark.parametrize(
    ("mask", "message"),
    [
        (MASK[:32], "is 96 x 32, but the photo is 96 x 64"),
        (MASK.T, "Turn it"),
        (RGB, "like a photo"),
        (RGB[..., 0] * MASK, "like a photo"),
    ],
)
def test_a_mask_that_cannot_be_used_is_named(save, mask, message):
    with pytest.raises(UserError, match=message):
        decode(save("photo.png", RGB), save("mask.png", mask), None, 448)


def test_a_photo_is_not_its_own_mask_however_stark_it_is(save):
    photo = save("photo.png", GREY * 255)
    assert not decode(photo, photo, None, 448).masked


def test_a_truncated_photo_is_named(save):
    photo = save("photo.jpg", RGB)
    photo.write_bytes(photo.read_bytes()[:900])
    with pytest.raises(UserError, match=r"photo\.jpg cannot be decoded"):
        decode(photo, save("mask.png", MASK), None, 448)


@pytest.mark.parametrize(
    ("name", "mode"),
    [("a.JPG", "CMYK"), ("a.TIF", "CMYK"), ("a.WEBP", "RGB"), ("a.PNG", "P"), ("a.png", "RGBA"), ("a.jpeg", "L")],
)
def test_every_kind_of_picture_keeps_its_colours(tmp_path, name, mode):
    ramp = np.dstack([*np.indices((60, 80)) * 3, np.full((60, 80), 90)]).astype(np.uint8)
    image = Image.fromarray(ramp)
    (image.quantize() if mode == "P" else image.convert(mode)).save(tmp_path / name, quality=95)
    expected = (ramp @ [0.299, 0.587, 0.114])[..., None] if mode == "L" else ramp
    frame = decode(tmp_path / name, None, None, 448)
    assert (frame.rgb.shape, frame.masked) == (ramp.shape, False)
    assert np.abs(frame.rgb - 1.0 * expected).mean() < 3


@pytest.mark.parametrize("side", [13_000, 20_000])
def test_a_picture_past_the_limit_is_refused_by_its_header(tmp_path, side):
    (tmp_path / "huge.ppm").write_bytes(f"P5 {side} {side} 255\n".encode())
    with pytest.raises(UserError, match="over the limit of 150 megapixels"):
        decode(tmp_path / "huge.ppm", None, None, 448)


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_sixteen_bit_colour_is_read_unless_it_would_be_black(tmp_path, name):
    cv2.imwrite(tmp_path / name, np.full((8, 8, 3), (0x1000, 0x8000, 0xF000), np.uint16))
    assert decode(tmp_path / name, None, None, 448).rgb[0, 0].tolist() == [0xF0, 0x80, 0x10]
    cv2.imwrite(tmp_path / name, np.full((8, 8, 3), 4095, np.uint16))
    with pytest.raises(UserError, match="uses 12 at most"):
        decode(tmp_path / name, None, None, 448)


def png_text(key, value):
    info = PngImagePlugin.PngInfo()
    info.add_itxt(key, value)
    return info


@pytest.mark.parametrize("channels", [3, 4])
def test_a_png_gives_its_pixels_as_they_were_saved(tmp_path, channels):
    info = png_text("Comment", "camera 7")
    info.add(b"gAMA", (100_000).to_bytes(4))
    Image.fromarray(PIXELS[..., :channels]).save(tmp_path / "a.png", pnginfo=info)
    frame = read_photo(tmp_path / "a.png", None)
    np.testing.assert_array_equal(frame.rgb, PIXELS[..., :3])
    np.testing.assert_array_equal(frame.mask, (PIXELS[..., 3] > 127) & (channels == 4))


@pytest.mark.parametrize("home", ["exif", "xmp", "raw profile"])
def test_an_orientation_is_applied_wherever_the_png_keeps_it(tmp_path, home):
    exif = Image.Exif()
    exif[0x0112] = 6
    options = {
        "exif": {"exif": exif},
        "xmp": {"pnginfo": png_text("XML:com.adobe.xmp", '<x tiff:Orientation="6"/>')},
        "raw profile": {"pnginfo": png_text("Raw profile type exif", f"\nexif\n0\n{exif.tobytes().hex()}")},
    }
    Image.fromarray(PIXELS).save(tmp_path / "a.png", **options[home])
    np.testing.assert_array_equal(read_photo(tmp_path / "a.png", None).rgb, np.rot90(PIXELS[..., :3], -1))


def test_a_transparent_colour_is_a_mask(tmp_path):
    Image.fromarray(PIXELS[..., :3]).save(tmp_path / "a.png", transparency=tuple(PIXELS[0, 0, :3].tolist()))
    assert np.flatnonzero(~read_photo(tmp_path / "a.png", None).mask).tolist() == [0]


@pytest.mark.parametrize("damage", ["cut", "changed"])
def test_a_damaged_png_is_refused(tmp_path, damage):
    Image.fromarray(PIXELS).save(tmp_path / "a.png")
    data = bytearray((tmp_path / "a.png").read_bytes())
    data[len(data) // 2] ^= 1
    (tmp_path / "a.png").write_bytes(data[: len(data) // 2] if damage == "cut" else data)
    with pytest.raises(UserError, match=r"a\.png cannot be decoded"):
        read_photo(tmp_path / "a.png", None)
