"""Tensors in a safetensors file, with a JSON note stored under the name of the format."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
from torch import Tensor

from livedot.errors import InputError
from livedot.files.atomic import replacing


@dataclass(frozen=True)
class Stored:
    format: str
    tensors: dict[str, Tensor]
    about: dict[str, Any]
    sha256: str


def write(path: Path, format: str, tensors: Mapping[str, Tensor], about: dict[str, Any]) -> None:
    packed = {name: value.cpu().contiguous() for name, value in tensors.items()}
    with replacing(path) as file:
        file.write(safetensors.torch.save(packed, {format: json.dumps(about)}))


@contextmanager
def reading(path: Path, what: str, formats: Sequence[str]) -> Iterator[Stored]:
    """A failure to use the content, inside the block, is reported as the file's fault."""
    data = path.read_bytes()
    try:
        with safetensors.safe_open(path, "pt") as file:
            ((format, about),) = (n for n in (file.metadata() or {}).items() if n[0] in formats)
        digest = hashlib.sha256(data).hexdigest()
        yield Stored(format, safetensors.torch.load(data), json.loads(about), digest)
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError, RuntimeError):
        raise InputError(f"{path} does not hold {what} of format {' or '.join(formats)}") from None
