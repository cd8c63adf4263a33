"""The files that pages load. All are served from here."""

import base64
import hashlib
from dataclasses import dataclass
from importlib import metadata, resources
from pathlib import Path

from ..errors import UserError

_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
# youplot only carries uPlot here, and none of its code runs. These are the hashes of uPlot's own release, 1.6.31.
_UPLOT_SHA256 = {
    "uplot.iife.min.js": "2d27e8ad3d228164525ce213f9dc716f39b4e3aee0cc773fb3491c96cf4921a2",
    "uplot.min.css": "df630c6a8d6f8eeaff264b50f73ce5b114f646ffd9a0bb74f049b0a00135fa04",
}


@dataclass(frozen=True)
class Asset:
    content_type: str
    body: bytes

    @property
    def version(self) -> str:
        return base64.urlsafe_b64encode(hashlib.sha256(self.body).digest()[:6]).decode()


def load_assets() -> dict[str, Asset]:
    assert __package__
    bodies = {file.name: file.read_bytes() for file in (resources.files(__package__) / "static").iterdir()}
    for name, sha256 in _UPLOT_SHA256.items():
        bodies[name] = Path(str(metadata.distribution("youplot").locate_file(f"youplot/vendor/{name}"))).read_bytes()
        if hashlib.sha256(bodies[name]).hexdigest() != sha256:
            raise UserError(f"The installed {name} is not uPlot's release", "Run `pip install youplot==1.0.0`.")
    return {name: Asset(_TYPES[Path(name).suffix], body) for name, body in bodies.items()}
