"""The model sees what a person sees, whatever the file."""

import io
import random
import struct
import zlib

import numpy as np
import pypdfium2
import pytest
from PIL import Image, ImageCms, ImageDraw, ImageOps, PngImagePlugin

from processing.errors import RequestError
from processing.files import kind_of, open_file
from processing.pages import Pages
from processing.picture import Size

from ..support.pictures import mosaic, pdf, saved

SOURCE = mosaic(1, (96, 64))
GREY = SOURCE.convert("L")
HOLES = mosaic(2, (96, 64)).getchannel("G").point(lambda level: 255 * (level > 90))
LOSSLESS = {
    "PNG": {},
    "WEBP": {"lossless": True},
    "TIFF": {"compression": "tiff_lzw"},
    "BMP": {},
    "GIF": {},
    "HEIF": {"quality": -1, "chroma": 444, "matrix_coefficients": 0},
}
LOSSY = {
    "JPEG": {"quality": 98, "subsampling": 0},
    "AVIF": {"quality": 100, "subsampling": "4:4:4"},
}


def opened(file, pages="all"):
    return open_file(file, "image", Pages.parse(pages), 32, 128_000_000)


def seen(file):
    [picture], _ = opened(file)
    return picture.render(picture.size)


def assert_looks_like(image, expected, within=0.0):
    assert (image.mode, image.size) == ("RGB", expected.size)
    assert np.abs(np.asarray(image, float) - np.asarray(expected.convert("RGB"))).mean() <= within


def on_white(image):
    return Image.composite(image.convert("RGB"), Image.new("RGB", image.size, "white"), HOLES)


def refusal(file, pages="all"):
    with pytest.raises(RequestError) as caught:
        [picture.render(Size(64, 64)) for picture in opened(file, pages)[0]]
    return caught.value


@pytest.mark.parametrize("kind", LOSSLESS | LOSSY)
def test_every_format(kind):
    file = saved(SOURCE, kind, **(LOSSLESS | LOSSY)[kind])
    assert kind_of(file) == "image"
    assert_looks_like(seen(file), SOURCE, 2 if kind in LOSSY else 0)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_pictures_stand_upright(kind, orientation):
    stored = SOURCE.copy()
    tags = stored.getexif()
    tags[0x0112] = orientation
    file = saved(SOURCE, kind, exif=tags.tobytes(), **(LOSSLESS | LOSSY)[kind])
    assert_looks_like(seen(file), ImageOps.exif_transpose(stored), 2)


@pytest.mark.parametrize("kind", ["PNG", "WEBP", "TIFF", "AVIF", "HEIF"])
def test_transparency_goes_on_white(kind):
    file = saved(Image.merge("RGBA", [*SOURCE.split(), HOLES]), kind, **(LOSSLESS | LOSSY)[kind])
    assert_looks_like(seen(file), on_white(SOURCE), 2 if kind in LOSSY else 0)


@pytest.mark.parametrize(
    ("kind", "mode"), [("PNG", "P"), ("GIF", "P"), ("PNG", "L"), ("PNG", "RGB")]
)
def test_a_colour_that_stands_for_transparent(kind, mode):
    image = SOURCE.quantize() if mode == "P" else SOURCE.convert(mode)
    clear, expected = image.getpixel((0, 0)), np.array(image.convert("RGB"))
    expected[(np.atleast_3d(image) == clear).all(axis=-1)] = 255
    assert_looks_like(seen(saved(image, kind, transparency=clear)), Image.fromarray(expected))


def lettered(*inks, ground=(0, 0, 0, 0)):
    image = Image.new("RGBA", (256, 80 * len(inks)), (0, 0, 0, 0))
    ImageDraw.Draw(image).rounded_rectangle((4, 4, 250, image.height - 4), 9, ground)
    for row, ink in enumerate(inks):
        ImageDraw.Draw(image).text((12, 80 * row), "OPEN", ink, font_size=64)
    return image


@pytest.mark.parametrize("kind", ["PNG", "WEBP", "TIFF", "AVIF", "GIF"])
@pytest.mark.parametrize(
    ("inks", "ground"),
    [(["white"], "black"), (["#f4f4ee", "red"], "black"), (["white", "black"], "grey")],
)
def test_white_print_goes_on_a_ground_that_shows_it(kind, inks, ground):
    image = lettered(*inks)
    expected = Image.alpha_composite(Image.new("RGBA", image.size, ground), image)
    assert_looks_like(seen(saved(image, kind, **(LOSSLESS | LOSSY)[kind])), expected, 9)


@pytest.mark.parametrize("image", [lettered("black"), lettered("black", "red", ground="white")])
def test_dark_print_and_a_white_card_stay_on_white(image):
    expected = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
    assert_looks_like(seen(saved(image)), expected, 0.01)


@pytest.mark.parametrize("key", ["workflow", "XML:com.adobe.xmp"])
@pytest.mark.parametrize("add", ["add_text", "add_itxt"])
def test_a_png_with_long_text(add, key):
    notes = PngImagePlugin.PngInfo()
    getattr(notes, add)(key, "node, " * 3_000_000, zip=True)
    assert_looks_like(seen(saved(SOURCE, pnginfo=notes)), SOURCE)


def test_flaws_outside_the_pixels():
    png, gif = saved(SOURCE, dpi=(72, 72)), saved(SOURCE, "GIF")
    for file in png.replace(b"pHYs\0", b"pHYs\1"), png[:-12], png + b"more", gif[:-1]:
        assert_looks_like(seen(file), SOURCE)


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}])
def test_a_jpeg_may_lack_its_end_marker_and_nothing_more(options):
    file = saved(Image.effect_mandelbrot((96, 64), (-2, -1, 1, 1), 30), "JPEG", **options)
    for whole in file[:-2], file[:-1], file[:-2] + bytes(100):
        assert_looks_like(seen(whole), seen(file))
    cuts = [len(file) - 9, len(file) * 3 // 4, file.find(b"\xff\xd3")]
    assert {refusal(file[:cut]).code for cut in cuts if cut > 0} == {"invalid_image"}


@pytest.mark.parametrize(
    ("bits", "masks", "header", "compression"),
    [
        (16, (0xF800, 0x7E0, 0x1F), 40, 3),
        (16, (0xF00, 0xF0, 0xF, 0xF000), 108, 3),
        (16, (0x7C00, 0x3E0, 0x1F, 0x8000), 56, 3),
        (32, (0xFF, 0xFF00, 0xFF0000), 40, 3),
        (32, (0x3FF00000, 0xFFC00, 0x3FF), 52, 3),
        (32, (0xFF00, 0xFF0000, 0xFF000000, 0xFF), 40, 6),
    ],
)
@pytest.mark.parametrize("upwards", [True, False])
def test_a_bmp_with_any_bit_fields(bits, masks, header, compression, upwards):
    source = Image.merge("RGBA", [*SOURCE.split(), HOLES]).crop((0, 0, 95, 64))
    pixels = np.zeros((64, 96 if bits == 16 else 95), f"<u{bits // 8}")
    for mask, band in zip(masks, source.split(), strict=False):
        step = mask & -mask
        pixels[:, :95] |= (np.rint(np.asarray(band) / 255 * (mask // step)) * step).astype(
            pixels.dtype
        )
    info = struct.pack("<IiiHHI20x", header, 95, 64 if upwards else -64, 1, bits, compression)
    info = (info + struct.pack(f"<{len(masks)}I", *masks)).ljust(header, b"\0")
    file = b"BM" + struct.pack("<8xI", 14 + len(info)) + info + pixels[:: 1 - 2 * upwards].tobytes()
    expected = on_white(SOURCE) if len(masks) == 4 else SOURCE
    assert_looks_like(seen(file), expected.crop((0, 0, 95, 64)), 4.5 if bits == 16 else 0)
    assert refusal(file[:-500]).code == "invalid_image"


def test_grey_with_alpha():
    assert_looks_like(seen(saved(Image.merge("LA", [GREY, HOLES]))), on_white(GREY))


@pytest.mark.parametrize(
    ("kind", "dtype", "white"),
    [
        ("PNG", "<u2", 65535),
        ("TIFF", "<u2", 65535),
        ("TIFF", ">u2", 65535),
        ("TIFF", "i4", 65535),
        ("TIFF", "f4", 1),
        ("TIFF", "f4", 255),
    ],
)
def test_deep_greys_are_scaled_and_not_clipped(kind, dtype, white):
    levels = (np.asarray(GREY, float) * white / 255).astype(dtype)
    assert_looks_like(seen(saved(Image.fromarray(levels), kind)), GREY)


@pytest.mark.parametrize(
    ("mode", "kind"), [("CMYK", "JPEG"), ("CMYK", "TIFF"), ("YCbCr", "TIFF"), ("LAB", "TIFF")]
)
def test_other_colour_spaces(mode, kind):
    assert_looks_like(seen(saved(SOURCE.convert(mode), kind, **LOSSY.get(kind, {}))), SOURCE, 4)


def test_a_colour_profile_is_applied_and_a_broken_one_ignored():
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = profile.replace(b"rXYZ", b"####").replace(b"bXYZ", b"rXYZ").replace(b"####", b"bXYZ")
    swapped = swapped.replace("sRGB".encode("utf-16-be"), "sBGR".encode("utf-16-be"))
    assert_looks_like(
        seen(saved(SOURCE, icc_profile=swapped)), Image.merge("RGB", SOURCE.split()[::-1]), 1
    )
    assert_looks_like(seen(saved(SOURCE, icc_profile=b"junk")), SOURCE)


def test_a_fax_gets_its_true_proportions():
    [picture], _ = opened(
        saved(mosaic(1, (400, 200)).convert("1"), "TIFF", dpi=(200, 100), compression="group4")
    )
    assert (picture.size, picture.render(Size(400, 400)).size) == ((400, 200), (400, 400))
    assert picture.canvas == (400, 400)


@pytest.mark.parametrize(
    ("kind", "warns"), [("GIF", True), ("PNG", True), ("WEBP", True), ("MPO", False)]
)
def test_only_the_first_frame_is_read(kind, warns):
    options = LOSSLESS.get(kind, LOSSY["JPEG"])
    file = saved(SOURCE, kind, save_all=True, append_images=[mosaic(3, (96, 64))], **options)
    assert_looks_like(seen(file), SOURCE, 2)
    assert [notice.code for notice in opened(file)[1]] == ["first_frame_only"] * warns


def test_a_thin_strip_is_padded_and_not_stretched():
    [picture], _ = opened(saved(Image.new("RGB", (4000, 10), "black")))
    column = np.asarray(picture.render(Size(6400, 32)))[:, 100, 0]
    assert column.tolist() == [0] * 16 + [255] * 16


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
def test_a_large_picture_is_held_at_the_size_that_is_needed(kind):
    [picture], _ = opened(saved(mosaic(1, (4000, 3000)), kind))
    assert_looks_like(picture.render(Size(320, 256)), mosaic(1), 3)


@pytest.mark.parametrize("kind", ["TIFF", "PDF"])
def test_pages(kind):
    pages = [mosaic(number, (96 + 8 * number, 64)) for number in range(5)]
    file = (
        pdf(*pages)
        if kind == "PDF"
        else saved(pages[0], kind, save_all=True, append_images=pages[1:])
    )
    pictures, _ = opened(file, "4-, 2")
    assert [(picture.page, picture.page_count) for picture in pictures] == [(4, 5), (5, 5), (2, 5)]
    for picture in pictures:
        assert_looks_like(picture.render(picture.size), pages[picture.page - 1], 20)
    assert "has 5" in refusal(file, "2-6").message


@pytest.mark.parametrize(
    ("text", "numbers"),
    [
        ("1-3,5", [1, 2, 3, 5]),
        (" 2 - 3 ; 1 ", [2, 3, 1]),
        ("2\u20133", [2, 3]),
        ("ALL", [1, 2, 3, 4, 5]),
        ("2,2", [2]),
    ],
)
def test_spellings_of_pages(text, numbers):
    assert Pages.parse(text).of(5, 32, "file") == numbers


@pytest.mark.parametrize("text", ["0", "3-1", "first", "-2", "1.5", "1" * 5000])
def test_mistakes_in_pages(text):
    with pytest.raises(RequestError, match="1-3,5"):
        Pages.parse(text)


def test_a_turned_pdf_page_and_a_locked_pdf():

    document, file = pypdfium2.PdfDocument(pdf(SOURCE)), io.BytesIO()
    document[0].set_rotation(90)
    document.save(file)
    document.close()
    assert_looks_like(seen(file.getvalue()), SOURCE.transpose(Image.Transpose.ROTATE_270), 20)
    lock = b"/Encrypt << /Filter /Standard /V 1 /R 2 /P -4 /O (%s) /U (%s) >>" % (
        b"o" * 32,
        b"u" * 32,
    )
    assert "password" in refusal(pdf(SOURCE).replace(b"/Root", lock + b" /Root")).message


@pytest.mark.parametrize("value", [b"", b"48213"])
def test_a_filled_form_shows_its_values(value):
    file = b"""%%PDF-1.4
1 0 obj <</Type/Catalog /Pages 2 0 R /AcroForm <</Fields [4 0 R] /NeedAppearances true>> >> endobj
2 0 obj <</Type/Pages /Count 1 /Kids [3 0 R]>> endobj
3 0 obj <</Type/Page /Parent 2 0 R /MediaBox [0 0 200 100] /Annots [4 0 R]>> endobj
4 0 obj <</Subtype/Widget /FT/Tx /T (n) /V (%s) /Rect [10 10 190 90] /DA (/Helv 40 Tf 0 g)>> endobj
trailer <</Root 1 0 R>>"""
    assert (np.asarray(seen(file % value)).min() < 50) == bool(value)


@pytest.mark.parametrize("kind", ["EPS", "PPM", "TGA", "ICO", "PCX", "JPEG2000"])
def test_no_other_decoder_is_reachable(kind):
    assert refusal(saved(SOURCE, kind)).code == "invalid_image"


def test_too_many_pixels_are_refused_from_the_header():
    file = bytearray(saved(SOURCE))
    file[16:24] = struct.pack(">II", 60_000, 60_000)
    file[29:33] = struct.pack(">I", zlib.crc32(file[12:29]))
    with pytest.raises(RequestError, match="60000x60000") as caught:
        opened(bytes(file))
    assert caught.value.code == "too_large"


def damaged(file, draw):
    data = bytearray(file)
    for _ in range(draw.randint(1, 6)):
        at = draw.randrange(min(len(data), draw.choice([60, 400, len(data)])))
        data[at : at + draw.choice([1, 1, 4, 30])] = draw.randbytes(draw.choice([0, 1, 1, 4]))
    return bytes(data[: draw.randrange(len(data))] if draw.random() < 0.2 else data)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", [*LOSSLESS, *LOSSY, "PDF"])
def test_a_damaged_file_is_read_or_refused(kind):
    file, draw, codes = saved(SOURCE, kind), random.Random(kind), set()
    for _ in range(150):
        try:
            for picture in opened(damaged(file, draw))[0]:
                assert picture.render(Size(64, 64)).mode == "RGB"
        except RequestError as error:
            codes.add(error.code)
    assert {"invalid_image"} <= codes <= {"invalid_image", "too_large"}
