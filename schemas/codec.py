"""Records to JSON and back."""

from typing import Any, Union

import msgspec

from .base import VERSION, Record
from .topics import RECORD_TYPES


class MalformedRecord(ValueError):
    """No release could read this message: set it aside and go on."""


class UnreadableVersion(Exception):
    """A newer release wrote this message: stop, upgrade, and read it then."""


class _Header(msgspec.Struct):
    type: str
    version: int
    cluster: str


_any_record: Any = Union[RECORD_TYPES]  # noqa: UP007
_decode_record = msgspec.json.Decoder[Record](_any_record).decode
_decode_header = msgspec.json.Decoder(_Header).decode
_encoder = msgspec.json.Encoder()
_NOT_JSON_WE_KNOW = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)


def encode(record: Record) -> bytes:
    return _encoder.encode(record)


def decode(message: bytes) -> Record:
    """Read a message from any gpuledger topic. Fields that this release does not know are ignored."""
    try:
        record = _decode_record(message)
    except _NOT_JSON_WE_KNOW as error:
        _refuse_newer(_version_of(message))
        raise MalformedRecord(str(error)) from error
    _refuse_newer(record.version)
    return record


def _version_of(message: bytes) -> int:
    try:
        return _decode_header(message).version
    except _NOT_JSON_WE_KNOW:
        return VERSION


def _refuse_newer(version: int) -> None:
    if version > VERSION:
        raise UnreadableVersion(f"the record has version {version}, and this release reads up to {VERSION}")
