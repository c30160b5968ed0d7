"""PDFs written object by object, as the programs that users have would leave them."""

import random
import zlib

HELVETICA = "<</Type/Font /Subtype/Type1 /BaseFont/Helvetica>>"


def stream(body, entries=""):
    packed = zlib.compress(body if isinstance(body, bytes) else body.encode(), 1).decode("latin-1")
    return f"<<{entries} /Filter/FlateDecode /Length {len(packed)}>>stream\n{packed}\nendstream"


def one_page(content="", font=HELVETICA, catalog="", page="", more=(), size=(300, 200), also=""):
    """`more` are objects 5 and on, and `also` are resources. The page inherits its size."""
    objects = [
        f"<</Type/Catalog /Pages 2 0 R {catalog}>>",
        f"<</Type/Pages /Count 1 /Kids[3 0 R] /MediaBox[0 0 {size[0]} {size[1]}]>>",
        f"<</Type/Page/Parent 2 0 R/Contents 4 0 R /Resources<</Font<</F {font}>>{also}>>{page}>>",
        stream(content),
        *more,
    ]
    file, table = "%PDF-1.7\n", f"xref\n0 {len(objects) + 1}\n0000000000 65535 f \n"
    for number, body in enumerate(objects, 1):
        table += f"{len(file):010} 00000 n \n"
        file += f"{number} 0 obj\n{body}\nendobj\n"
    trailer = f"trailer<</Size {len(objects) + 1} /Root 1 0 R>>\nstartxref\n{len(file)}\n%%EOF"
    return (file + table + trailer).encode("latin-1")


def printed(words, left=20, bottom=80, size=40, state=""):
    return f"q BT {state} /F {size} Tf {left} {bottom} Td ({words}) Tj ET Q\n"


def form(entries, drawing="", catalog=""):
    """One widget over the whole page. Object 6 is `drawing`, and 7 is blank."""
    look = f"/Subtype/Form /BBox[0 0 300 200] /Resources<</Font<</F {HELVETICA}>>>>"
    widget = f"<</Type/Annot /Subtype/Widget /Rect[0 0 300 200] {entries}>>"
    more = [widget, stream(drawing, look), stream("", look)]
    return one_page(catalog=catalog, page="/Annots[5 0 R]", more=more)


SCRIPTS = {
    "chinese": ("发票金额", "STSong-Light", "UniGB-UCS2-H", "GB1"),
    "traditional": ("發票金額", "MSung-Light", "UniCNS-UCS2-H", "CNS1"),
    "japanese": ("請求の書", "HeiseiMin-W3", "UniJIS-UCS2-H", "Japan1"),
    "korean": ("청구서", "HYSMyeongJo-Medium", "UniKS-UCS2-H", "Korea1"),
}


def without_its_font(words, name, encoding, ordering, size=60, state=""):
    font = (
        f"<</Type/Font /Subtype/Type0 /BaseFont/{name} /Encoding/{encoding} /DescendantFonts[<<"
        f"/Type/Font /Subtype/CIDFontType0 /BaseFont/{name} /CIDSystemInfo<</Registry(Adobe) "
        f"/Ordering({ordering}) /Supplement 2>> /FontDescriptor<</FontName/{name} /Flags 6 "
        "/FontBBox[0 -200 1000 900] /ItalicAngle 0 /Ascent 880 /Descent -120 /StemV 90>>>>]>>"
    )
    letters = words.encode("utf-16-be").hex()
    return one_page(f"BT {state} /F {size} Tf 15 75 Td <{letters}> Tj ET", font)


def plan(symbols, seed=0):
    """An A0 drawing as CAD exports it, with one symbol placed many times: small, and very slow."""
    draw = random.Random(seed).randrange
    symbol = "".join(f"{draw(60)} {draw(60)} m {draw(60)} {draw(60)} l S\n" for _ in range(500))
    page = "".join(f"q 1 0 0 1 {draw(3300)} {draw(2300)} cm /S Do Q\n" for _ in range(symbols))
    more = [stream(symbol, "/Subtype/Form /BBox[0 0 60 60]")]
    return one_page(page, more=more, size=(3370, 2384), also="/XObject<</S 5 0 R>>")


def endless():
    """Minutes of drawing in little memory: page-sized translucent fills."""
    fills = "/G gs " + "0 0 m 300 1 l 299 200 l 1 199 l f\n" * 100_000
    return one_page(fills, also="/ExtGState<</G<</ca 0.5>>>>")


def table(rows, columns=(20, 180, 240, 320), size=10):
    """The content of a 400x300 page. Row n's text stands between 20n+10 and 20n+23 from the top."""
    escaped = str.maketrans({"(": r"\(", ")": r"\)", "€": r"\200"})
    return "".join(
        printed(cell.translate(escaped), left, 280 - 20 * number, size)
        for number, row in enumerate(rows)
        for left, cell in zip(columns, [row] if isinstance(row, str) else row, strict=False)
    )


def bill(*rows, more=""):
    font = HELVETICA.replace(">>", " /Encoding/WinAnsiEncoding>>")
    return one_page(table(rows) + more, font, size=(400, 300))


def scan(picture, content, under=""):
    """A 400x300 page that a picture fills, with `content` over it."""
    entries = f"/Subtype/Image /Width {picture.width} /Height {picture.height}"
    entries += " /ColorSpace/DeviceGray /BitsPerComponent 8"
    more = [stream(picture.convert("L").tobytes(), entries)]
    page = f"{under} q 400 0 0 300 0 0 cm /I Do Q {content}"
    return one_page(page, more=more, size=(400, 300), also="/XObject<</I 5 0 R>>")
