"""What kind of image a header describes, in each maker's way of saying it."""

import re

from PhaseFlowCore.imaging.assembly import has_mark
from PhaseFlowCore.imaging.dicom.files import Header
from PhaseFlowCore.vocabulary import REAL_MARK

LATE_ENHANCEMENT, PERFUSION, TAGGING, MAPPING = "late enhancement", "perfusion", "tagging", "mapping"
_FLOW, _DARK_BLOOD = "flow", "dark-blood"
_SHORTEST_INVERSION_MS = 50


def words(pattern: str) -> re.Pattern[str]:
    # \b would not do: protocol names join their words with underscores and digits.
    return re.compile(rf"(?<![a-z])({pattern})(?![a-z])", re.IGNORECASE)


# A cine's name may mention these, as in "cine after perfusion".
_NAMES_OF_OTHER_SCANS = {
    MAPPING: words(
        r"(sh)?molli|sasha|s?mart1\w*|myomaps?|ecv|t[12].?(star|\*|rho|map\w*)|mapping|look.?locker|ti.?scout"
    ),
    PERFUSION: words(r"q?perf(us\w*)?|(first|1st).?pass|time.?course|dyn(amic)?.?s?b?tfe"),
    LATE_ENHANCEMENT: words(
        r"lge|ege|ps.?ir|p?s?mde|de|delayed|(del(ay(ed)?)?|late|early).?(enh\w*|gad\w*|gd)|viab\w*|scar|ir.?(b?tfe|fl|gre)"
        r"|sp.{1,2}t.?(aufnahme|enh)\w*|rehaussement|realce.?tard\w*"
    ),
}
_NAMES_OF_OTHER_CINES = {
    TAGGING: words(r"(grid|line|cine)?tag(s|ging|ged)?|c?spamm|grid|dense|harp|f?senc"),
    _FLOW: words(r"q?flow(?!.?comp)|venc|phase.?contrast"),
    _DARK_BLOOD: words(r"haste|stir|tirm|tse|(ss)?fse|(dark|black).?blood"),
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
_CINE = words(r"cine")
_STRESS = words(r"(?<!pre.)(?<!before.)(stress|dobu?(tamine?)?|adeno(sine?)?|regadenoson|exercise|belastung)")
_REST = words(r"rest|ruhe|baseline")
_REAL_TIME = words(r"rt|rtcine|real.?time|free.?running|(un|non?).?(gated|trig\w*)|no.?ecg")


def contrast_of(header: Header) -> str | None:
    """What the image is, if it is no magnitude image of a bright-blood cine."""
    if is_synthetic(header):
        return None
    # GE's protocol name is that of the whole examination.
    is_ge = header.text("Manufacturer").upper().startswith("GE")
    name = header.text("SeriesDescription", *["ProtocolName"] * (not is_ge))
    names = _NAMES_OF_OTHER_CINES | ({} if _CINE.search(name) else _NAMES_OF_OTHER_SCANS)
    types = {*header.words("FrameType", "ImageType"), *header.words("AcquisitionContrast"), *header.words("Tagging")}
    found = [contrast for contrast, pattern in names.items() if pattern.search(name)]
    found += [contrast for contrast, known in _TYPES.items() if known & types]
    if found:
        return found[0]
    if header.number("TagSpacingFirstDimension") or header.number("TagThickness"):
        return TAGGING
    if header.text("PhaseContrast") == "YES":
        return _FLOW
    sequence = header.words("ScanningSequence")
    if "SE" in sequence and "GR" not in sequence and (header.number("EchoTrainLength") or 0) > 1:
        return _DARK_BLOOD
    is_prepared = (header.number("InversionTime", "InversionTimes") or 0) >= _SHORTEST_INVERSION_MS
    if "IR" in sequence or header.text("InversionRecovery") == "YES" or (is_prepared and not _CINE.search(name)):
        return f"inversion-recovery ({LATE_ENHANCEMENT}, {PERFUSION} or {MAPPING})"
    return _complex_part(header)


def _complex_part(header: Header) -> str | None:
    if (code := header.private_number("GE", "GEMS_PARM_01", 0x0043, 0x2F)) in (1, 2, 3):
        return list(_PARTS)[code - 1]
    philips = header.private("PHILIPS", "Philips MR Imaging DD 001", 0x2005, 0x11)
    stated = {*header.words("FrameType", "ImageType")[2:], *header.words("ComplexImageComponent")}
    stated.add((philips.decode("latin-1") if isinstance(philips, bytes) else str(philips)).strip())
    return next((part for part, known in _PARTS.items() if known & stated), None)


def is_stress(header: Header) -> bool:
    name = header.text("SeriesDescription")
    return "STRESS" in header.words("FrameType", "ImageType") or bool(_STRESS.search(name) and not _REST.search(name))


def is_real_time(header: Header) -> bool:
    """Whether anything hints that the frames were taken one after another, with no regard to the beat."""
    return (
        bool(_REAL_TIME.search(header.text("SeriesDescription", "ProtocolName")))
        or header.text("CardiacSynchronizationTechnique") in ("NONE", "REALTIME")
        or "REALTIME" in header.words("FrameType", "ImageType")
        or header.number("HeartRate") == header.number("NominalInterval") == 0
    )


def is_synthetic(header: Header) -> bool:
    """Any one trace of our export will do: anonymisers and archives each remove some."""
    traces = ("SeriesDescription", "DerivationDescription", "ImageComments")
    is_typed = {"DERIVED", "SYNTHETIC"} <= set(header.words("FrameType", "ImageType"))
    is_ours = header.text("Manufacturer") == "PhaseFlow" and not header.text("SeriesDescription").startswith(REAL_MARK)
    return is_typed or is_ours or any(has_mark(header.text(key)) for key in traces)
