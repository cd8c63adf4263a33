"""The files that pages load. All are served from here."""

import functools
import gzip
import hashlib
from dataclasses import dataclass
from importlib import metadata, resources
from pathlib import Path

_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_PLOTLY = "plotly/package_data/plotly.min.js"


@dataclass(frozen=True)
class Asset:
    content_type: str
    body: bytes

    @property
    def version(self) -> str:
        return hashlib.sha256(self.body).hexdigest()[:12]

    @functools.cached_property
    def gzipped(self) -> bytes:
        return gzip.compress(self.body, compresslevel=6)


def load_assets() -> dict[str, Asset]:
    assert __package__
    bodies = {file.name: file.read_bytes() for file in (resources.files(__package__) / "static").iterdir()}
    # Found without importing plotly, whose Python is not needed.
    bodies["plotly.min.js"] = Path(str(metadata.distribution("plotly").locate_file(_PLOTLY))).read_bytes()
    return {name: Asset(_TYPES[Path(name).suffix], body) for name, body in bodies.items()}
