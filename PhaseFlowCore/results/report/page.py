"""Put the report together."""

from base64 import b64encode
from hashlib import sha256
from importlib.resources import files
from math import ceil
from pathlib import Path

from PhaseFlowCore.figures.headlines import counted, remarks
from PhaseFlowCore.results.origins import key_frames, origin_of
from PhaseFlowCore.results.preview.film import Film
from PhaseFlowCore.results.report.beating import curves_section, slices_section
from PhaseFlowCore.results.report.bullseyes import wall_section
from PhaseFlowCore.results.report.function import function_section
from PhaseFlowCore.results.report.image_map import map_section
from PhaseFlowCore.results.report.markup import Markup, section, tag
from PhaseFlowCore.results.report.ranges import ranges_section
from PhaseFlowCore.results.result import Result

_ORIENTATIONS = {
    "patient": "Anterior was told from inferior by the patient's orientation in the file.",
    "anatomy": "Anterior was told from inferior by the anatomy, not by the file's orientation.",
}
_ASKED = {
    **{"ef": "LV EF", "rv_ef": "RV EF", "phase": "phase", "weaken": "weaken", "delay": "delay", "seed": "seed"},
    **{"noise": "noise", "covers": "covers", "discard": "discard"},
}
# In millimetres on paper, with the widest of the fonts: what Letter holds, and what the parts take.
_SHEET_MM, _USUAL_MM, _EXTRA_ROW_MM, _LINE_MM, _LETTERS_A_LINE = 256, 244, 24, 3.7, 118


def write_report(path: Path, film: Film, fingerprint: str) -> None:
    result, summary, origin = film.result, film.result.summary, origin_of(film.result)
    segments, warnings = result.segments, [tag("li", warning) for warning in summary["warnings"]]
    header = tag(
        "header",
        tag("div", tag("p.maker", "PhaseFlow"), tag("h1", origin.title), tag("p.basis", _sentence(origin.basis))),
        tag(
            "div.standing",
            tag("p.badge.made" if origin.is_made else "p.badge", origin.mark),
            tag("p", summary["notice"]),
        ),
    )
    panels = [segments and ranges_section(segments, result.motion_source == "measured"), map_section(result)]
    panels = [panel for panel in panels if panel]
    sheet = tag(
        "main",
        header,
        section("warnings", "Warnings", tag("ul", *warnings)) if warnings else None,
        slices_section(film),
        function_section(summary),
        curves_section(film),
        segments and wall_section(result, segments),
        *panels,
        _about(result, is_wide=len(panels) != 1),
        tag("footer", *(tag("span", text) for text in _provenance(result, fingerprint))),
        style=f"--frames:{len(film.frames)};--cycle:{film.cycle_s:.4f}s;--fit:{_fit(result, len(panels)):.3f}",
    )
    style, script = (Markup((files(__package__) / name).read_text("utf-8")) for name in ("report.css", "player.js"))
    digest = b64encode(sha256(script.encode()).digest()).decode()
    policy = f"default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'sha256-{digest}'"
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=policy),
        Markup('<meta name="viewport" content="width=device-width, initial-scale=1">'),
        tag("title", f"PhaseFlow: {origin.title.lower()} {fingerprint[:8]}"),
        tag("style", style),
    )
    page = tag("html", head, tag("body", sheet, tag("script", script)), lang="en")
    path.write_bytes(f"<!DOCTYPE html>\n{page}\n".encode())


def _about(result: Result, is_wide: bool) -> Markup:
    summary, axis = result.summary, result.ed.slice_axis
    pixel = " \N{MULTIPLICATION SIGN} ".join(f"{step:.2g}" for at, step in enumerate(result.ed.spacing) if at != axis)
    gap = f", {result.ed.spacing[axis]:.3g} mm apart" * (result.cine.shape[axis] > 1)
    ed, es = key_frames(result).values()
    rate = f"{summary['heart_rate_bpm']:.0f} bpm"
    rates = {
        "user": f"{rate}, as asked.",
        "input": f"{rate}, from the input.",
        "assumed": f"Unknown; played at {rate}.",
    }
    asked = [f"{name} {value}" for key, name in _ASKED.items() if (value := summary["options"].get(key)) is not None]
    walls = "A anterior, S septal, I inferior, L lateral; the base is outermost."
    facts = {
        "Stack": f"{counted(result.cine.shape[axis], 'slice')}{gap}, with pixels of {pixel} mm.",
        "Frames": f"{result.cine.shape[3]}, counted from 0. End-diastole (ED): {ed}. End-systole (ES): {es}.",
        "Heart rate": rates[summary["heart_rate_source"]],
        "Segments": result.wall and f"{_ORIENTATIONS[summary['orientation_source']]} {walls}",
        "Asked for": "; ".join(asked),
        "Group": summary["pathology"] and remarks(summary)[-1],
    }
    entries = (tag("div", tag("dt", name), tag("dd", text)) for name, text in facts.items() if text)
    return section("about.wide" if is_wide else "about", "About this result", tag("dl", *entries))


def _provenance(result: Result, fingerprint: str) -> list[str]:
    model, version = result.summary["model"], result.summary["version"]
    return [
        f"Result ID {fingerprint[:8]}",
        f"PhaseFlow {version}, model {model['name']} ({model['fingerprint'][:8]})",
        "For research only. Not for diagnosis or treatment.",
    ]


def _fit(result: Result, panels: int) -> float:
    """The scale at which it all goes on one sheet."""
    summary = result.summary
    lines = sum(ceil(len(text) / _LETTERS_A_LINE) for text in summary["warnings"]) + 2 * bool(summary["warnings"])
    lines += 2 * len(str(summary["options"]) + summary["model"]["name"]) // _LETTERS_A_LINE - 2
    lines += len({one["reason"] for one in summary.get("discarded", ())})
    return min(1.0, _SHEET_MM / (_USUAL_MM + _EXTRA_ROW_MM * (panels - 1) + _LINE_MM * lines))


def _sentence(text: str) -> str:
    return f"{text[0].upper()}{text[1:]}."
