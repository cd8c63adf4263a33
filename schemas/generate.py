"""Write the JSON Schemas into `schemas/json/`. Run by `make generate`."""

import json
from pathlib import Path

import msgspec

from .base import VERSION
from .topics import RECORD_TYPES

FOLDER = Path(__file__).parent / "json"


def json_schemas() -> dict[str, str]:
    """File name to content."""
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    files: dict[str, str] = {}
    for record in RECORD_TYPES:
        name = f"{record.__struct_config__.tag}.v{VERSION}.schema.json"
        files[name] = json.dumps(dialect | msgspec.json.schema(record), indent=2) + "\n"
    return files


if __name__ == "__main__":
    for file_name, content in json_schemas().items():
        (FOLDER / file_name).write_text(content)
