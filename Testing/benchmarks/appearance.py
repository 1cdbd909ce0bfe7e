"""How real the synthesized beat looks and moves, on ACDC's and M&Ms' patients together. It needs PHASEFLOW_DATA.

Every beat is given the true EFs. Tune on val, and keep test for the figures that are published.
"""

import argparse
import csv
import hashlib
import os
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

from PhaseFlowCore.cohorts.data import read_cohort
from PhaseFlowCore.evaluation.backbones import load_backbones
from PhaseFlowCore.evaluation.protocols import true_efs
from PhaseFlowCore.evaluation.report.cells import Cell, Table
from PhaseFlowCore.evaluation.report.tables import sheet_table
from PhaseFlowCore.evaluation.subjects import Runner, Subject
from PhaseFlowCore.evaluation.trials.appearance import APPEARANCE
from PhaseFlowCore.evaluation.trials.measurements import FRAMES, remeasured
from PhaseFlowCore.evaluation.trials.stacks import es_field, score_propagated
from PhaseFlowCore.evaluation.trials.trial import OURS, TrialScores, recording_of
from PhaseFlowCore.geometry.points import tracks, transformed
from PhaseFlowCore.pipeline.engine import Engine
from PhaseFlowCore.pipeline.inputs import Inputs
from PhaseFlowCore.results.summary import ed_index
from PhaseFlowCore.training.cycles import observe_cycle
from PhaseFlowCore.vocabulary import LV, MYOCARDIUM, WALLS

KINDS = ("generated", "warp")
MASS_RADIUS_MM, PATCH_DEGREES, NEAR_MM = 6, 60, 8
TILE, ACROSS = 256, 4


def synthesized(engine, subject, **options):
    runner = subject.runner(engine)
    return runner.run("synthesize", **true_efs(runner, subject), **options)


def planted(engine, subject):
    """The fraction of its contrast that a planted dark mass in the cavity, and a bright patch in the wall, keep at ES.

    Both span three mid-ventricular slices. The contrast is the difference from the beat without them, where the field
    takes their middle slice's core. Both beats are given the experts' ED labels.
    """
    cycle, patient, layout = subject.cycle, subject.patient, subject.cycle.layout
    image, labels = cycle.images[:, 0], cycle.labels[:, 0]
    middle = cycle.anatomy.lv_slices[len(cycle.anatomy.lv_slices) * 2 // 5]
    slices, rows, columns = np.indices(labels.shape)
    row, column = np.argwhere(labels[middle] == LV).mean(0)
    offsets = (columns - column) * layout.grid.spacing[0] + 1j * (rows - row) * layout.grid.spacing[1]
    angles, near = np.angle(offsets * np.exp(-1j * cycle.anatomy.pose.angle), deg=True), np.abs(slices - middle) <= 1
    shapes = {
        "Dark mass": near & (labels == LV) & (np.abs(offsets) < MASS_RADIUS_MM),
        "Bright patch": near & (labels == MYOCARDIUM) & (np.abs(angles) < PATCH_DEGREES / 2),
    }
    changed = image.copy()
    for shape, like in zip(shapes.values(), (MYOCARDIUM, LV), strict=True):
        changed[shape] += np.median(image[near & (labels == like)]) - np.median(image[shape])
    stack = patient.image(patient.ed)
    stack = replace(stack, voxels=layout.to_voxels(changed[:, None])[..., 0].copy())
    runners = subject.runner(engine, mask=True), Runner(engine, Inputs(stack, patient.labels(patient.ed)))
    efs, scores = true_efs(runners[0], subject), {kind: {} for kind in KINDS}
    for kind in KINDS:
        plain, marked = (runner.run("synthesize", frames=2, appearance=kind, **efs) for runner in runners)
        at_es = layout.to_slices(marked.cine[..., 1].astype(float) - plain.cine[..., 1])
        for name, shape in shapes.items():
            if (core := ndimage.binary_erosion(shape, np.ones((1, 3, 3))) & (slices == middle)).any():
                moved = tracks(marked.displacement, transformed(layout.affine, np.argwhere(core)[:, ::-1]))[1]
                places = transformed(np.linalg.inv(layout.affine), moved).T[::-1]
                contrast = ndimage.map_coordinates(at_es, places, order=1, mode="nearest").mean()
                scores[kind][name] = contrast / (changed - image)[core].mean()
    return scores


def flicker(engine, subject):
    """Mean absolute differences between frames over the real cine's, in the part of each cine that was recorded.

    A step is the first difference in time, and a jerk the second. The steps at a given frame are near the heart; those
    from and to ED are both over the real cine's first, since some cines stop before the cycle ends.
    """
    if not (recording := recording_of(engine, subject)):
        return {}
    cycle, whole = subject.cycle, recording.acquired.all(1)
    away = ndimage.distance_transform_edt(~recording.ed_labels.any(0), recording.grid.spacing[::-1])
    heart = recording.ed_labels[whole] > 0
    regions = {"heart": heart, "outside": np.broadcast_to(away > NEAR_MM, heart.shape)}

    def differences(table, es, is_real=False):
        frames = np.moveaxis(table[whole].astype(float), 1, 0)
        found = {
            f"{name}, {region}": np.abs(np.diff(frames[:, mask], order, 0)).mean()
            for name, order in (("Step", 1), ("Jerk", 2))
            for region, mask in regions.items()
            if mask.any()
        }
        steps = np.abs(frames - np.roll(frames, -1, 0))[:, heart].mean(1)
        return found | {"From ED": steps[0], "To ED": steps[0 if is_real else -1], "At ES": steps[[es - 1, es]].mean()}

    real, count = differences(recording.images, cycle.es, is_real=True), cycle.frame_count
    beats = {kind: synthesized(engine, subject, frames=count, appearance=kind) for kind in KINDS}
    beats["generated, ES given"] = subject.runner(engine, es=True).run("synthesize", frames=count)
    scores = {}
    for name, beat in beats.items():
        made = differences(recording.cut(cycle.layout.to_table(beat.cine)), beat.summary["es_frame"])
        scores[name] = {key: value / real[key] for key, value in made.items()}
    return scores


def weakened(engine, subject):
    """What measure finds in a normal beat with --weaken lateral: the fraction of segments marked, and their strain."""
    lateral, scores = np.isin(np.arange(1, 17), WALLS["LATERAL"]), {}
    for kind in KINDS:
        options = {"frames": FRAMES, "pathology": "NOR", "weaken": "lateral", "appearance": kind}
        segments = remeasured(engine, subject.runner(engine).run("synthesize", **options)).segments
        strains = segments.circumferential_strain_percent
        scores[kind] = {
            f"{name} {what}": values[members & np.isfinite(strains)].mean()
            for what, values in (("marked", segments.outside_expected), ("strain, %", strains))
            for name, members in (("Lateral", lateral), ("Others", ~lateral))
        }
    return scores


def motion(engine, subject):
    """The wall's descent towards the apex by ES in mm, and its rotation in degrees, from result.fields().

    The levels are the first, middle and last slice with a closed ring at ED. Rotation is anticlockwise seen from the
    apex, and twist is the apex's minus the base's. The myocardium's drift is in percent, of the result's labels and of
    the experts' ED wall warped by the field. Dice is of their warped labels.
    """
    cycle, scores = subject.cycle, {}
    results = {
        "predicted": synthesized(engine, subject, frames=2, appearance="warp"),
        "tracked": subject.runner(engine, es=True).run("measure"),
    }
    for kind, result in results.items():
        wall, ed, es = result.wall, ed_index(result.summary), result.summary["es_frame"]
        muscle = result.labels[..., ed] == MYOCARDIUM
        points, moves = transformed(result.ed.affine, np.argwhere(muscle)), result.fields()[muscle][:, es]
        axis = np.cross(wall.septum, wall.inferior)
        axis *= np.sign((wall.centres[-1] - wall.centres[0]) @ axis)
        rings, descents, turns = wall.centres[wall.levels >= 0], {}, {}
        for level, centre in zip(("Base", "Middle", "Apex"), rings[[0, len(rings) // 2, -1]], strict=True):
            ring = np.abs((points - centre) @ axis) < cycle.layout.gap_mm / 2
            before, after = (one[ring] @ (wall.septum + 1j * wall.inferior) for one in (points, points + moves))
            descents[level] = (moves[ring] @ axis).mean()
            turns[level] = np.angle(np.vdot(before - before.mean(), after - after.mean()), deg=True)
        field, drawn = es_field(result, cycle), (cycle.labels[:, 0] == MYOCARDIUM).astype(np.float32)
        warped = ndimage.map_coordinates(drawn, np.indices(drawn.shape) + field, order=1, mode="grid-constant")
        dice = score_propagated(cycle, field)
        row = descents | {
            "Base turns": turns["Base"],
            "Twist": turns["Apex"] - turns["Base"],
            "Drift, labels": 100 * (np.sum(result.labels[..., es] == MYOCARDIUM) / muscle.sum() - 1),
            "Drift, field": (drift := 100 * (warped.sum() / drawn.sum() - 1)),
            "Its size": abs(drift),
            **{f"Dice {name}": dice[f"es_dice_{name.lower()}"] for name in ("RV", "myocardium", "LV")},
        }
        scores |= {f"{kind}, {subject.patient.disease}": row, f"{kind}, all": row}
    return scores


PARTS = {part.__name__: part for part in (planted, flicker, weakened, motion)}


def samples(engine, subject, random):
    """Yield a sheet's name, "real" or "generated", and a picture in [0, 1]. No slice is shown as both."""
    crops, cycle = APPEARANCE.crops(engine, subject)[OURS], subject.cycle
    chosen = random.permutation(len(crops.real))
    for kind, images, index in zip(("real", "generated"), (crops.real, crops.made), chosen, strict=False):
        yield "stills", kind, images[index]
    if recording := recording_of(engine, subject):
        beat = cycle.layout.to_table(synthesized(engine, subject, frames=cycle.frame_count).cine)
        chosen = random.permutation(np.flatnonzero(cycle.whole[recording.box[0]]))
        for kind, table, index in zip(
            ("real", "generated"), (recording.images, recording.cut(beat)), chosen, strict=False
        ):
            row = round(np.argwhere(recording.ed_labels[index] == LV).mean(0)[0])
            low, high = np.percentile(recording.images[index, 0], (0.5, 99.5))
            yield "profiles", kind, ((table[index, :, row] - low) / (high - low)).clip(0, 1)


def write_pictures(folder, pictures, random):
    """Write numbered sheets of shuffled (sheet, kind, picture, patient), and their key. Time runs down a profile."""
    folder.mkdir(parents=True, exist_ok=True)
    key = [("sheet", "number", "kind", "patient")]
    for name in ("stills", "profiles"):
        members = [pictures[index] for index in random.permutation(len(pictures)) if pictures[index][0] == name]
        for start in range(0, len(members), ACROSS**2):
            sheet = Image.new("L", (ACROSS * (TILE + 4),) * 2)
            for place, (_, kind, picture, patient) in enumerate(members[start : start + ACROSS**2]):
                tile = Image.fromarray(np.uint8(255 * picture)).resize((TILE, TILE), Image.Resampling.BICUBIC)
                ImageDraw.Draw(tile).text((4, 2), str(start + place), 255, font_size=18, stroke_width=2, stroke_fill=0)
                sheet.paste(tile, (place % ACROSS * (TILE + 4), place // ACROSS * (TILE + 4)))
                key.append((name, start + place, kind, patient))
            sheet.save(folder / f"{name}-{start // ACROSS**2}.png")
    with (folder / "key.csv").open("w", newline="") as file:
        csv.writer(file).writerows(key)


def table_of(part, patients):
    """Return the means of each row that a part gave for any of the patients."""
    names = sorted({name for rows in patients for name in rows})
    columns = list(dict.fromkeys(column for rows in patients for row in rows.values() for column in row))
    lines = []
    for name in names:
        values = np.array([[rows[name].get(one, np.nan) for one in columns] for rows in patients if name in rows])
        lines.append([Cell(name), Cell(str(len(values))), *(Cell(f"{mean:z.2f}") for mean in np.nanmean(values, 0))])
    return Table(part.__name__.title(), " ".join(part.__doc__.split()), ["", "Patients", *columns], lines)


def with_cache(backbones, folder):
    """Keep FID's features on disk, so that a later run computes only those of pictures that have changed."""

    def features(images):
        path = folder / f"{hashlib.sha256(backbones.description.encode() + images.tobytes()).hexdigest()}.npy"
        if not path.exists():
            np.save(path, backbones.features(images))
        return np.load(path)

    folder.mkdir(parents=True, exist_ok=True)
    return replace(backbones, features=features)


def main(words=None):
    parser, parts = argparse.ArgumentParser(description=__doc__), ["table", *PARTS]
    parser.add_argument("--split", choices=("val", "test"), default="val")
    parser.add_argument("--model")
    parser.add_argument("--patients", type=int, help="at most this many of each cohort, spread over its groups")
    parser.add_argument("--parts", nargs="*", choices=parts, default=parts)
    parser.add_argument("--no-perceptual", action="store_true", help="leave out LPIPS, FID, KID and the probe")
    parser.add_argument("--backbones", type=Path, metavar="DIR", help="as for phaseflow evaluate")
    parser.add_argument("--cache", type=Path, metavar="DIR", help="keep FID's features here between runs")
    parser.add_argument("--pictures", type=Path, metavar="DIR", help="write shuffled pictures here, and key.csv")
    parser.add_argument("--device", default="auto")
    arguments, random = parser.parse_args(words), np.random.default_rng()
    engine, backbones = Engine(arguments.model, arguments.device), "They were not asked for."
    if "table" in arguments.parts and not arguments.no_perceptual:
        backbones = load_backbones(arguments.backbones, engine.device)
    if arguments.cache and not isinstance(backbones, str):
        backbones = with_cache(backbones, arguments.cache)
    trial, pictures = TrialScores(APPEARANCE, engine, backbones), []
    scores = {PARTS[name]: [] for name in arguments.parts if name in PARTS}
    for name in ("acdc", "mnms"):
        patients = read_cohort(Path(os.environ["PHASEFLOW_DATA"]) / name, 42).patients(arguments.split)
        count = min(len(patients), arguments.patients or len(patients))
        for patient in (patients[index * len(patients) // count] for index in range(count)):
            patient = patient if flicker in scores or arguments.pictures else replace(patient, cine=None)
            subject = Subject(patient, observe_cycle(patient, engine.model.segmenter))
            if "table" in arguments.parts:
                trial.add(subject)
            for part, rows in scores.items():
                rows.append(part(engine, subject))
            if arguments.pictures:
                pictures += [(*sample, patient.name) for sample in samples(engine, subject, random)]
    tables = [sheet_table(trial.sheet())] if "table" in arguments.parts else []
    for table in tables + [table_of(part, rows) for part, rows in scores.items()]:
        print(f"\n{table.title} ({arguments.split})", table.text(), table.note, sep="\n")
    if arguments.pictures:
        write_pictures(arguments.pictures, pictures, random)


if __name__ == "__main__":
    main()
