"""Self-contained HTML reports. All text is escaped, and pictures are embedded."""

import base64
import io
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral, Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2
import numpy as np
from PIL import Image

from qusnet import __version__
from qusnet.files import new_file
from qusnet.tables import columns_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Picture:
    """`private` marks pictures of a user's own scans. `files` are written beside the page, by their names."""

    title: str
    png: bytes
    caption: str = ""
    private: bool = False
    files: Mapping[str, bytes] = field(default_factory=dict)

    def pixels(self) -> np.ndarray:
        return np.asarray(Image.open(io.BytesIO(self.png)).convert("RGB"))


@dataclass(frozen=True)
class Table:
    """`private` marks tables that name a user's patients or files."""

    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Any]]
    caption: str = ""
    private: bool = False


def cell_text(value: Any) -> str:
    if value is None or (isinstance(value, Real) and math.isnan(value)):
        return "-"
    return f"{value:.4g}" if isinstance(value, Real) and not isinstance(value, Integral) else str(value)


def _rendered(figure: "Figure", kind: str) -> bytes:
    """In SVG and PDF, text stays text that a journal or an editor can change."""
    from matplotlib import rc_context

    buffer = io.BytesIO()
    options: dict[str, Any] = {"pil_kwargs": {"compress_level": 3}} if kind == "png" else {}
    # A user's own matplotlibrc may crop or rescale, which would move a mask that is traced on the picture.
    with rc_context({"svg.fonttype": "none", "pdf.fonttype": 42, "savefig.bbox": None, "savefig.dpi": "figure"}):
        figure.savefig(buffer, format=kind, **options)
    return buffer.getvalue()


@dataclass
class Page:
    """A title, its `lead`, notes for the reader, then pictures and tables in the order that they were added.

    Each figure that has a name is also written as a file, in each of the `formats`.
    """

    title: str
    notes: list[str] = field(default_factory=list)
    items: list[Picture | Table] = field(default_factory=list)
    lead: str = ""
    formats: Sequence[str] = ()

    @property
    def pictures(self) -> list[Picture]:
        return [item for item in self.items if isinstance(item, Picture)]

    @property
    def tables(self) -> list[Table]:
        return [item for item in self.items if isinstance(item, Table)]

    def add_figure(
        self, title: str, figure: "Figure", caption: str = "", private: bool = False, name: str = ""
    ) -> Picture:
        png = _rendered(figure, "png")
        kinds = self.formats if name else ()
        files = {f"{name}.{kind}": png if kind == "png" else _rendered(figure, kind) for kind in kinds}
        picture = Picture(title, png, caption, private, files)
        self.items.append(picture)
        return picture

    def add_table(
        self, title: str, records: Sequence[Mapping[str, Any]], caption: str = "", private: bool = False
    ) -> None:
        """One row per record, with the union of their keys as columns."""
        columns = columns_of(records)
        self.items.append(
            Table(title, columns, [[record.get(key) for key in columns] for record in records], caption, private)
        )

    def write(self, path: Path) -> None:
        for picture in self.pictures:
            for name, content in picture.files.items():
                path.with_name(name).write_bytes(content)
        environment = jinja2.Environment(
            loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True, trim_blocks=True
        )
        environment.filters.update(cell=cell_text, base64=lambda data: base64.b64encode(data).decode())
        with new_file(path) as scratch:
            scratch.write_text(
                environment.get_template("page.html").render(page=self, version=__version__), "utf-8", "replace"
            )
