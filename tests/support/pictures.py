"""Pictures, documents and clips for tests."""

import base64
import io
import random

import av
import numpy as np
from PIL import Image, ImageDraw, ImageFont


def mosaic(seed, size=(320, 256)):
    """Coloured blocks with no symmetry. Random weights give one answer to all flat pictures."""
    blocks = Image.frombytes("RGB", (8, 8), random.Random(seed).randbytes(192))
    return blocks.resize(size, Image.Resampling.NEAREST)


def saved(image, kind="PNG", **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def b64(file):
    return base64.b64encode(file if isinstance(file, bytes) else saved(file)).decode()


def data_uri(file):
    return f"data:image/png;base64,{b64(file)}"


def pdf(*pages):
    return saved(pages[0], "PDF", save_all=True, append_images=pages[1:], resolution=72)


def invoice(number="48213", total="719.40", date="14 March 2026"):
    image = Image.new("RGB", (640, 480), "white")
    draw = ImageDraw.Draw(image)
    draw.text((40, 30), "INVOICE", "black", ImageFont.load_default(56))
    lines = [
        f"Invoice number: {number}",
        f"Date: {date}",
        "Item: Office chairs",
        f"Total: {total} EUR",
    ]
    for row, line in enumerate(lines):
        draw.text((40, 140 + 75 * row), line, "black", ImageFont.load_default(38))
    return image


def disc(colour):
    image = Image.new("RGB", (400, 400), "white")
    ImageDraw.Draw(image).ellipse((70, 70, 330, 330), colour)
    return image


def clip(frames, fps, container="mp4", codec="libx264", rotation=0, **options):
    file = io.BytesIO()
    with av.open(file, "w", format=container) as out:
        stream = out.add_stream(codec, rate=fps, options=options)
        stream.width, stream.height = frames[0].size
        if rotation:
            stream.set_display_rotation(rotation)
        for frame in frames:
            out.mux(stream.encode(av.VideoFrame.from_ndarray(np.array(frame), format="rgb24")))
        out.mux(stream.encode())
    return file.getvalue()
