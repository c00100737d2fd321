"""Content blocks and schemas, as they appear on the wire."""

import base64
import io
import struct
import wave
import zlib

STRING = {"type": "string"}
BOOLEAN = {"type": "boolean"}


def record(optional=(), **properties):
    """The schema of an object that has these properties and no others."""
    required = [name for name in properties if name not in optional]
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


def text(words):
    return {"type": "text", "text": words}


def embedded(uri, words, mime_type="text/plain"):
    return {"type": "resource", "resource": {"uri": uri, "mimeType": mime_type, "text": words}}


def result(value, is_error=False):
    """A tool's result, from a string, a list of blocks, or a whole result."""
    if isinstance(value, dict):
        return value
    content = [text(value)] if isinstance(value, str) else value
    return {"resultType": "complete", "content": content, "isError": is_error}


def _grey_pixel():
    png = b"\x89PNG\r\n\x1a\n"
    header = struct.pack(">IIBBBBB", 1, 1, 8, 0, 0, 0, 0)
    for chunk in (b"IHDR" + header, b"IDAT" + zlib.compress(b"\x00\x80"), b"IEND"):
        png += struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
    return png


def _silence():
    buffer = io.BytesIO()
    with wave.open(buffer, "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(16))
    return buffer.getvalue()


IMAGE = {"type": "image", "mimeType": "image/png", "data": base64.b64encode(_grey_pixel()).decode()}
AUDIO = {"type": "audio", "mimeType": "audio/wav", "data": base64.b64encode(_silence()).decode()}
