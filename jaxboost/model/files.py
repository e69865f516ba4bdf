"""Saving and loading models as JSON, which holds no code."""

import hashlib
import json
import os
import uuid
from dataclasses import fields
from pathlib import Path
from typing import Any

from jaxboost.model.contents import Contents
from jaxboost.model.format import VERSION, read_model, require_known, write_model
from jaxboost.model.integrity import check_model, require

FORMAT = "jaxboost"
_MODEL_KEY = '"model":'
FilePath = str | os.PathLike[str]


def write_atomically(path: FilePath, text: str) -> None:
    """Replace a file in one step, so that a failure leaves the old one whole."""
    target = Path(path).resolve()
    draft = target.with_name(f".{target.name}.{uuid.uuid4().hex}")
    try:
        with draft.open("x", encoding="utf-8") as file:
            if target.exists():
                draft.chmod(target.stat().st_mode)
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise type(error)(error.errno, error.strerror, str(path)) from None
    finally:
        draft.unlink(missing_ok=True)


def save(model: Contents, path: FilePath, **beside: Any) -> None:
    """Write a model to a file, with any further keys."""
    body = _dump(write_model(model) | beside)
    head = _dump({"format": FORMAT, "version": VERSION, "sha256": _digest(body.encode())})
    write_atomically(path, f"{head[:-1]},{_MODEL_KEY}{body}}}\n")


def read_file[Loaded: Contents](path: FilePath, kind: type[Loaded]) -> tuple[Loaded, dict[str, Any]]:
    """Read a file into a subclass of `Contents`, or refuse it by name. Its raw content comes second."""
    content = Path(path).read_bytes()
    try:
        document = json.loads(content)
        require(isinstance(document, dict) and document.get("format") == FORMAT, "it is not a jaxboost model")
        require_known(document["version"])
        as_saved = content.partition(_MODEL_KEY.encode())[2][:-2]  # which spares writing it out again
        is_whole = document["sha256"] == _digest(as_saved) or document["sha256"] == checksum(document["model"])
        require(is_whole, "its checksum differs, so it was edited or damaged")
        model = read_model(document["model"], document["version"])
        check_model(model)
        model = kind(**{each.name: getattr(model, each.name) for each in fields(model)})
        loaded = model.with_stages(model.stages) if model.stages else model
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError) as error:
        reason = (
            f"it is cut short or not JSON ({error})"
            if isinstance(error, json.JSONDecodeError | UnicodeError)
            else error
        )
        reason = f"it lacks {error}" if isinstance(error, KeyError) else reason
        raise ValueError(
            f"Cannot load {os.fspath(path)!r}: {reason}. Restore the file, or save the model again."
        ) from None
    return loaded, document["model"]


def checksum(body: Any) -> str:
    """A digest of the model's content, whatever the layout of its text."""
    return _digest(_dump(body).encode())


def _digest(text: bytes) -> str:
    return hashlib.sha256(text).hexdigest()


def _dump(content: Any) -> str:
    return json.dumps(content, separators=(",", ":"), allow_nan=False, sort_keys=True)
