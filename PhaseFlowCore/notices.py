"""The table of warnings. Each has a stable code, a severity, and the slices and frames that it concerns."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby
from typing import Literal

Severity = Literal["note", "review"]

CODES: dict[str, dict[str, tuple[Severity, str]]] = {
    "The file": {
        "synthetic_input": ("review", "The input is PhaseFlow's own output."),
        "spacing_unit": ("note", "The spacing was wrong by a factor of 1000, and was corrected."),
        "two_spacings": ("review", "A NIfTI header gives two different spacings."),
        "spacing_lost": ("review", "The pixel size or the slice spacing is exactly 1 mm, and was probably lost."),
        "sidecar_unused": ("note", "The JSON file beside a NIfTI file cannot be read."),
        "files_joined": ("note", "The image was assembled from several NIfTI files."),
        "series_chosen": ("note", "The study has several series, and one stack was chosen."),
        "other_contrast": ("review", "The headers or the tag lines suggest that it is no bright-blood cine."),
        "other_view": ("review", "The headers suggest a scout, a long-axis view or another body part."),
        "stress": ("review", "The stack was acquired under stress."),
        "stress_left_out": ("note", "Slices that were repeated at a much higher heart rate were not used."),
        "slice_repeated": ("note", "Slices were acquired more than once, and the last acquisition was used."),
        "later_echoes": ("note", "Only the first echo was used."),
        "twin_images": ("review", "Only the first of several images for each moment was used."),
        "single_image": ("note", "The DICOM file holds one image."),
        "damaged_files": ("review", "Unreadable files were skipped."),
        "images_missing": ("review", "Some images of the cine are absent."),
        "unplaced_slices": ("review", "A slice's few images have no known place in the cycle, and count as absent."),
        "uneven_phases": ("note", "The slices have different numbers of phases."),
        "phases_by_number": ("note", "The trigger times were unusable, so the phases follow the image numbers."),
        "cycle_cut_short": ("note", "The trigger times stop short of the R-R interval."),
        "heart_rate_from_triggers": ("note", "The stated heart rate contradicts the trigger times, and was not used."),
        "one_beat": ("note", "The trigger times restart, and one beat was used."),
        "several_beats": ("note", "The frames hold more than one beat."),
        "free_running": ("review", "The frames were acquired without ECG gating, and are sorted into one beat."),
        "slices_interpolated": ("review", "Missing or unevenly spaced slices were interpolated."),
        "slices_resampled": ("note", "Slices with another field of view or a slight tilt were resampled."),
        "slices_left_out": ("review", "Slices beside the stack are tilted too far to join it, and were not used."),
        "cine_flattened": ("note", "Slices and phases shared one axis, and were separated."),
        "time_as_slices": ("note", "The slices were the phases of one slice."),
        "slices_as_time": ("note", "The frames were the slices of one stack."),
        "axes_swapped": ("note", "The slice and time axes were swapped."),
        "axes_mixed": ("review", "Slices and phases were stored in the wrong order, and were sorted."),
        "slices_stacked": ("note", "In Slicer, slices that were loaded apart were stacked by their position."),
        "input_resampled": ("note", "In Slicer, the input lies under a warping transform, and was resampled."),
        "mask_as_frame": ("note", "A frame was a label map, and was not used."),
    },
    "The mask": {
        "mask_scar": ("note", "A label within the wall was counted as myocardium."),
        "mask_papillary": ("note", "A label within the LV cavity was counted as cavity."),
        "mask_label_left_out": ("review", "A third label is no RV, and was not used."),
        "mask_fits_poorly": ("review", "The mask differs from the model's labels, as one of another frame does."),
        "mask_incomplete": ("review", "The mask leaves out a part of the LV that the image shows."),
        "mask_not_at_ed": ("review", "The mask was drawn on another frame than ED, and is propagated from there."),
        "mask_frames_left_out": ("review", "Some frames of the mask show no LV cavity, and were not used."),
    },
    "The heart": {
        "heart_doubtful": ("review", "The model hardly recognised the heart, so any contour may be wrong."),
        "lv_contours_doubtful": ("review", "The LV's contours may be wrong enough to move its EF by 10 points."),
        "rv_contours_doubtful": ("review", "The RV's contours may be wrong enough to move its EF by 15 points."),
        "artefact": ("review", "The heart shows a signal void, a dark band, wrap-around or heavy noise."),
        "not_cine_contrast": ("review", "The contrast is that of late enhancement, perfusion, tagging or dark blood."),
        "lv_gap_bridged": ("review", "A slice within the LV is blank or unlabelled, and its labels are interpolated."),
        "lv_ends_at_blank": ("review", "The slice beyond the LV's base or apex is blank."),
        "lv_not_covered": ("review", "The stack seems to lack the base or the apex."),
        "slice_twice": ("review", "Two slices show one place."),
        "slices_out_of_order": ("review", "The slices fit better in another order."),
        "slices_far_apart": ("review", "The slices are over 16.5 mm apart."),
        "slice_axis_found": (
            "note",
            "The voxels are isotropic, and the slices lie along another axis than the shortest.",
        ),
        "single_slice": ("note", "There is one slice, so sizes are areas and the EF is a change of area."),
        "heart_too_large": ("review", "The spacing gives the LV a size that hardly any has."),
        "scale_doubtful": ("review", "The spacing gives the LV a shape that hardly any has, as after resizing."),
        "outside_training_range": ("review", "The heart is unlike those from which the EF is predicted."),
        "not_end_diastole": ("review", "The stack is taken for ED, and looks like another phase."),
        "not_end_systole": ("review", "The stack is taken for ES, and looks like ED."),
        "phase_from_trigger_time": ("note", "A DICOM stack's trigger time is not ED's, and sets `--phase`."),
        "voxels_not_finite": (
            "note",
            "Some voxels are NaN or infinite, and take their neighbours' values where they move.",
        ),
        "orientation_unsure": ("note", "The anterior and inferior walls may be swapped."),
        "orientation_contradicted": ("review", "The image contradicts the header on which wall is inferior."),
    },
    "The beat": {
        "images_blank": ("review", "Images are blank, and were not used."),
        "images_ghosted": ("review", "Images seem degraded by ghosts, stripes or blur."),
        "images_misplaced": ("review", "Images seem to belong to another slice."),
        "images_no_beat": ("review", "A slice stands still between slices that beat."),
        "images_arrhythmia": ("review", "Images do not follow the beat of the other slices."),
        "images_shifted": ("review", "Images lie off to one side, as after a different breath-hold."),
        "images_out_of_step": ("review", "A slice beats out of step with those on either side."),
        "much_discarded": ("review", "Over a third of the images are blank or suspect."),
        "figures_rest_on_filled_images": ("review", "ED or ES lacks acquired images in some slices."),
        "beat_not_whole": ("review", "The cine holds less than one beat, and may lack ED or ES."),
        "ef_near_zero": ("review", "The measured EF is under 3%."),
        "ef_near_100": ("review", "The measured EF is over 90%."),
        "volume_jumps": ("review", "The LV's volume jumps from frame to frame."),
        "ed_frame_not_largest": ("review", "The LV in `--ed-frame` is under 85% of its largest volume."),
        "es_frame_not_smallest": ("review", "The LV in `--es-frame` is far from its smallest volume."),
        "stacks_swapped": ("review", "The ED and ES stacks were given the wrong way round, and were swapped."),
        "stacks_differ": ("review", "The ED and ES stacks differ in a slice, or in their myocardial volume."),
        "intensity_scales_differ": ("note", "The ED and ES stacks have different intensity scales."),
        "ef_far_from_measured": ("review", "The predicted EF is over 15 points from the cine's own."),
        "ef_out_of_reach": ("review", "The requested EF was not met."),
        "wall_not_kept": ("review", "The synthesized myocardium shrinks to under 70% of its volume."),
        "other": ("review", "The result is of a release that gave its warnings no code."),
    },
}
"""By subject and code: the severity, and when it is given. Codes are released, so none is ever renamed."""

SEVERITIES = {code: severity for subject in CODES.values() for code, (severity, _) in subject.items()}


@dataclass(frozen=True)
class Notice:
    """One warning about an input or a result. It never holds a patient identifier."""

    code: str
    message: str
    slices: tuple[int, ...] = ()
    """Those concerned, counted from 0 along the input's slice axis. It is empty if none is in particular."""
    frames: tuple[int, ...] = ()
    """Those concerned, counted from 0 as in the input."""

    def __post_init__(self) -> None:
        if self.code not in SEVERITIES:
            raise ValueError(f"The table of warnings has no code {self.code!r}.")
        for name in ("slices", "frames"):
            object.__setattr__(self, name, tuple(sorted(set(map(int, getattr(self, name))))))

    @property
    def severity(self) -> Severity:
        """Return "note", or "review" where a person should look at the result before using it."""
        return SEVERITIES[self.code]


def spans(numbers: Iterable[int]) -> str:
    """Write numbers as users type them, as in "1, 4-7"."""
    runs = groupby(enumerate(sorted(set(map(int, numbers)))), lambda pair: pair[1] - pair[0])
    members = ([number for _, number in run] for _, run in runs)
    return ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in members)


def numbered(noun: str, numbers: Iterable[int]) -> str:
    """Write a noun with its numbers, as in "slice 3" or "frames 1, 4-7"."""
    distinct = set(numbers)
    return f"{noun}{'s' * (len(distinct) > 1)} {spans(distinct)}"


def counted(count: int, noun: str) -> str:
    """Write a count with its noun, as in "1 image" or "3 images"."""
    return f"{count} {noun}{'s' * (count != 1)}"
