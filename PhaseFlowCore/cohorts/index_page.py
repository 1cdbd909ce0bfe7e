"""A cohort's index.html: the rows of its table as a page, with the cases that need review first.

The inputs' paths, the errors that quote them and the user's columns stay in the table, since they may name patients.
"""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

from PhaseFlowCore.results.headlines import QUANTITIES
from PhaseFlowCore.results.saving import REPORT, THUMBNAIL
from PhaseFlowCore.results.style import number
from PhaseFlowCore.results.templates import html_templates
from PhaseFlowCore.storage.files import write_whole

_SIGNATURE = '<meta name="generator" content="PhaseFlow cohort">'
_NUMBER = re.compile(r"-?\d+(\.\d+)?(e-\d+)?")
# The names of the columns that are shown. A single slice has areas, and its EFs are their changes.
_NAMES = {
    "ef_percent": "LV EF",
    "rv_ef_percent": "RV EF",
    "edv_ml": "LV EDV",
    "esv_ml": "LV ESV",
    "ed_area_cm2": "LV ED area",
    "es_area_cm2": "LV ES area",
    "lv_mass_g": "LV mass",
    "global_circumferential_strain_percent": "GCS",
}


def index_path(table: Path) -> Path:
    """Return the page of a table: index.html for cohort.csv, and index-1-of-2.html for cohort-1-of-2.csv."""
    return table.with_name(f"index{table.stem[len('cohort') :]}.html")


def write_index(table: Path, rows: Iterable[Mapping[str, Any]], folders: Mapping[str, Path]) -> None:
    """Write the page of the file `table`, from its `rows` and the results' `folders` by case.

    Raises FileExistsError if another's file has the page's name.
    """
    if (path := index_path(table)).exists():
        with path.open("rb") as file:
            if _SIGNATURE.encode() not in file.read(500):
                raise FileExistsError("PhaseFlow did not write the file of that name")
    groups: dict[str, list[dict[str, Any]]] = {"review": [], "failed": [], "done": []}
    for row in rows:
        group = "failed" if row["status"] != "done" else "review" if row.get("needs_review") == "true" else "done"
        groups[group].append(_case(row, None if group == "failed" else folders.get(row["case"])))
    template = html_templates(__package__).get_template("index.html.jinja")
    page = template.render(groups=groups, table=table.name, signature=_SIGNATURE)
    write_whole(path, page.encode(errors="xmlcharrefreplace"), keep_on_refusal=False)


def _case(row: Mapping[str, Any], folder: Path | None) -> dict[str, Any]:
    def address(name: str) -> str | None:
        return f"{quote(os.fsencode(folder.name))}/{name}" if folder and (folder / name).exists() else None

    change = "area change" if row.get("ed_area_cm2") else "EF"
    values = [
        (name.replace("EF", change), number(float(row[key]), digits), unit, not row.get(f"predicted_{key}"))
        for key, name in _NAMES.items()
        for _, unit, digits in [QUANTITIES[key.removeprefix("rv_")]]
        if _NUMBER.fullmatch(str(row.get(key)))  # a spreadsheet may have saved the table meanwhile
    ]
    cells = ("label", "job", "synthetic", "review_reasons", "fingerprint", "error")
    return {
        **{column: row.get(column) or "" for column in cells},
        "name": folder.name if folder else row["case"],
        "measurements": values,
        "report": address(REPORT),
        "thumbnail": address(THUMBNAIL),
    }
