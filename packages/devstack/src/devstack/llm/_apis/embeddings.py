"""OpenAI's embeddings, made by hashing.

Each word adds to a few places in the vector, so texts that share words are near each other. A hash
of the whole text adds a little to every place, so no two texts have one vector and none is zero.
"""

import base64
import hashlib
import math
import re
import struct
from collections import Counter
from typing import Annotated, Literal, TypeAlias

from pydantic import Field

from devstack.llm._apis.base import Json, RefusalError, Shape, estimate_tokens

_Text: TypeAlias = Annotated[str, Field(min_length=1)]
_Tokens: TypeAlias = Annotated[list[int], Field(min_length=1)]

_MOST_INPUTS = 2048
_PLACES_PER_WORD = 8
_NOISE = 0.2


class _Request(Shape):
    model: _Text
    input: _Text | _Tokens | list[_Text] | list[_Tokens]
    dimensions: int | None = Field(default=None, ge=1, le=16384)
    encoding_format: Literal["float", "base64"] | None = None


def embed(body: Json) -> Json:
    request = _Request.of(body)
    given = body["input"]
    inputs = [given] if given and (isinstance(given, str) or isinstance(given[0], int)) else given
    if not 1 <= len(inputs) <= _MOST_INPUTS:
        raise RefusalError(f"'input' must have from 1 to {_MOST_INPUTS} items.", param="input")
    size = request.dimensions or (3072 if request.model.endswith("3-large") else 1536)
    data = []
    for index, each in enumerate(inputs):
        packed = struct.pack(f"<{size}f", *_vector(each, size))
        embedding: object = struct.unpack(f"<{size}f", packed)
        if request.encoding_format == "base64":
            embedding = base64.b64encode(packed).decode()
        data.append({"object": "embedding", "index": index, "embedding": embedding})
    tokens = sum(estimate_tokens(each) if isinstance(each, str) else len(each) for each in inputs)
    usage = {"prompt_tokens": tokens, "total_tokens": tokens}
    return {"object": "list", "data": data, "model": request.model, "usage": usage}


def _vector(text: str | list[int], size: int) -> list[float]:
    scale = _NOISE / 128 / math.sqrt(size)
    vector = [(byte - 127.5) * scale for byte in _digest(text, size)]
    terms = re.findall(r"\w+", text.casefold()) if isinstance(text, str) else text
    for term, count in Counter(terms).items():
        for (number,) in struct.iter_unpack("<i", _digest([term], 4 * _PLACES_PER_WORD)):
            vector[number % size] += math.copysign(math.sqrt(count), number)
    length = math.sqrt(math.fsum(value * value for value in vector))
    return [value / length for value in vector]


def _digest(value: object, length: int) -> bytes:
    return hashlib.shake_128(ascii(value).encode()).digest(length)
