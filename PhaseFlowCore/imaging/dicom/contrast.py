"""Tell from a header what kind of image it describes, in each vendor's terms.

A series' name is free text in any language, so what it suggests is kept apart from what the attributes state.
"""

import re

from PhaseFlowCore.imaging.assembly import has_mark
from PhaseFlowCore.imaging.dicom.files import Header
from PhaseFlowCore.vocabulary import REAL_MARK

LATE_ENHANCEMENT, PERFUSION, TAGGING, MAPPING = "late enhancement", "perfusion", "tagging", "mapping"
_FLOW, _DARK_BLOOD, _LOOK_LOCKER = "flow", "dark-blood", "Look-Locker mapping"
TIMED_AS_CINE = (TAGGING, _FLOW, _LOOK_LOCKER)
"""These have many phases in one beat, so their timing does not tell them from a bright-blood cine."""

_SHORTEST_INVERSION_MS = 50


def words(pattern: str) -> re.Pattern[str]:
    """Compile a pattern that matches whole words in a series' name, in any case."""
    # \b would not do: protocol names join their words with underscores and digits.
    return re.compile(rf"(?<![a-z])({pattern})(?![a-z])", re.IGNORECASE)


_NAMES = {
    TAGGING: words(r"(grid|line|cine)?tag(s|ging|ged)?|c?spamm|grid|dense|harp|f?senc"),
    _FLOW: words(r"q?flow(?!.?comp)|venc|phase.?contrast"),
    _LOOK_LOCKER: words(r"look.?locker|ti.?scout"),
    _DARK_BLOOD: words(r"haste|stir|tirm|tse|(ss)?fse|(dark|black).?blood"),
    MAPPING: words(r"(sh)?molli|sasha|s?mart1\w*|myomaps?|ecv|t[12].?(star|\*|rho|map\w*)|mapping"),
    PERFUSION: words(r"q?perf(us\w*)?|(first|1st).?pass|time.?course|dyn(amic)?.?s?b?tfe"),
    # Between two words, "de" is the preposition of French, Spanish and Portuguese.
    LATE_ENHANCEMENT: words(
        r"lge|ege|ps.?ir|p?s?mde|^de|(?<=[23]d.)de|de(?=[\W\d_]*$)|delayed|(del(ay(ed)?)?|late|early).?(enh\w*|gad\w*|gd)"
        r"|viab\w*|scar|ir.?(b?tfe|fl|gre)|sp.{1,2}t.?(aufnahme|enh)\w*|rehaussement|realce.?tard\w*"
    ),
}
_TYPES = {
    PERFUSION: {"PERFUSION"},
    TAGGING: {"TAGGING", "MYOCARDIAL_TAG", "GRID", "LINE"},
    MAPPING: {"T1 MAP", "T2 MAP", "T1_MAP", "T2_MAP", "T1MAP", "T2MAP", "T2_STAR MAP", "T2_STAR_MAP", "R2_STAR MAP"},
    _FLOW: {"VELOCITY", "VELOCITY MAP", "FLOW_ENCODED", "M_PCA"},
    LATE_ENHANCEMENT: {"PSIR"},
}
_PARTS = {
    "phase": {"P", "PHASE", "PHASE MAP", "P_FFE"},
    "real": {"R", "REAL", "R_FFE"},
    "imaginary": {"I", "IMAGINARY", "I_FFE"},
}
_CINE = words(r"cin[eé]|kino")
_STRESS = words(r"(?<!pre.)(?<!before.)(stress|dobu?(tamine?)?|adeno(sine?)?|regadenoson|exercise|belastung)")
_REST = words(r"rest|ruhe|baseline")
_REAL_TIME = words(r"rt|rtcine|real.?time|free.?running|(un|non?).?(gated|trig\w*)|no.?ecg")


def named_contrast_of(header: Header) -> str | None:
    """Return the other contrast that the series' name suggests, unless an attribute denies it."""
    if is_synthetic(header):
        return None
    name = _name(header)
    denied = {TAGGING: header.text("Tagging") == "NONE", _FLOW: header.text("PhaseContrast") == "NO"}
    # A cine's name may mention another scan, as in "cine after perfusion".
    possible = TIMED_AS_CINE if _CINE.search(name) else _NAMES
    return next((kind for kind in possible if _NAMES[kind].search(name) and not denied.get(kind)), None)


def _name(header: Header) -> str:
    # GE's protocol name is that of the whole examination.
    is_ge = header.text("Manufacturer").upper().startswith("GE")
    return header.text("SeriesDescription", *["ProtocolName"] * (not is_ge))


def contrast_of(header: Header) -> str | None:
    """Return what the attributes show the image to be, if it is no magnitude image of a bright-blood cine."""
    if is_synthetic(header):
        return None
    types = {*header.image_type, *header.words("AcquisitionContrast"), *header.words("Tagging")}
    if found := [contrast for contrast, known in _TYPES.items() if known & types]:
        return found[0]
    if header.number("TagSpacingFirstDimension") or header.number("TagThickness"):
        return TAGGING
    if header.text("PhaseContrast") == "YES":
        return _FLOW
    sequence = header.words("ScanningSequence")
    if "SE" in sequence and "GR" not in sequence and (header.number("EchoTrainLength") or 0) > 1:
        return _DARK_BLOOD
    is_prepared = (header.number("InversionTime", "InversionTimes") or 0) >= _SHORTEST_INVERSION_MS
    if (
        "IR" in sequence
        or header.text("InversionRecovery") == "YES"
        or (is_prepared and not _CINE.search(_name(header)))
    ):
        return f"inversion-recovery ({LATE_ENHANCEMENT}, {PERFUSION} or {MAPPING})"
    return _complex_part(header)


def _complex_part(header: Header) -> str | None:
    if (code := header.private_number("GE", "GEMS_PARM_01", 0x0043, 0x2F)) in (1, 2, 3):
        return list(_PARTS)[code - 1]
    philips = header.private_text("PHILIPS", "Philips MR Imaging DD 001", 0x2005, 0x11)
    stated = {*header.image_type[2:], *header.words("ComplexImageComponent"), philips}
    return next((part for part, known in _PARTS.items() if known & stated), None)


def gating_of(header: Header) -> str:
    """Return the cardiac gating as Cardiac Synchronization Technique names it, or "" if nothing states it."""
    philips = header.private_text("PHILIPS", "Philips Imaging DD 001", 0x2001, 0x10)  # Cardiac Sync
    if "RETRO" in header.image_type or philips.startswith("RETRO"):
        return "RETROSPECTIVE"
    return header.text("CardiacSynchronizationTechnique") or "PROSPECTIVE" * philips.startswith("TRIG")


def is_stress(header: Header) -> bool:
    """Return whether the image type or the name says that the scan was acquired under stress."""
    name = header.text("SeriesDescription")
    return "STRESS" in header.image_type or bool(_STRESS.search(name) and not _REST.search(name))


def is_real_time(header: Header) -> bool:
    """Return whether anything suggests that the frames were acquired in real time, without gating."""
    is_named = bool(_REAL_TIME.search(header.text("SeriesDescription", "ProtocolName")))
    return (
        (is_named and gating_of(header) != "RETROSPECTIVE")
        or header.text("CardiacSynchronizationTechnique") in ("NONE", "REALTIME")
        or "REALTIME" in header.image_type
        or header.number("HeartRate") == header.number("NominalInterval") == 0
    )


def is_synthetic(header: Header) -> bool:
    """Return whether any mark of PhaseFlow's synthetic output is left. Anonymisers and archives each remove some."""
    traces = ("SeriesDescription", "DerivationDescription", "ImageComments")
    is_typed = {"DERIVED", "SYNTHETIC"} <= {*header.image_type}
    is_ours = header.text("Manufacturer") == "PhaseFlow" and not header.text("SeriesDescription").startswith(REAL_MARK)
    return is_typed or is_ours or any(has_mark(header.text(key)) for key in traces)
