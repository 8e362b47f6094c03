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
    """`private` marks pictures of a user's own scans."""

    title: str
    png: bytes
    caption: str = ""
    private: bool = False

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


@dataclass
class Page:
    """A title, notes for the reader, then pictures and tables in the order that they were added."""

    title: str
    notes: list[str] = field(default_factory=list)
    items: list[Picture | Table] = field(default_factory=list)

    @property
    def pictures(self) -> list[Picture]:
        return [item for item in self.items if isinstance(item, Picture)]

    @property
    def tables(self) -> list[Table]:
        return [item for item in self.items if isinstance(item, Table)]

    def add_figure(self, title: str, figure: "Figure", caption: str = "", private: bool = False) -> Picture:
        buffer = io.BytesIO()
        figure.savefig(buffer, format="png", pil_kwargs={"compress_level": 3})
        picture = Picture(title, buffer.getvalue(), caption, private)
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
        environment = jinja2.Environment(
            loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True, trim_blocks=True
        )
        environment.filters.update(cell=cell_text, base64=lambda data: base64.b64encode(data).decode())
        with new_file(path) as scratch:
            scratch.write_text(
                environment.get_template("page.html").render(page=self, version=__version__), "utf-8", "replace"
            )
