"""A whole beat that passes through a real ED and a real ES, along the motion that is tracked between them."""

from dataclasses import replace

import numpy as np

from PhaseFlowCore.geometry.masks import label_counts
from PhaseFlowCore.heart.layout import to_planes
from PhaseFlowCore.heart.study import Study
from PhaseFlowCore.model.phase import contraction, phase_at
from PhaseFlowCore.motion.beat import Beat
from PhaseFlowCore.motion.method import Frames
from PhaseFlowCore.motion.noise import Noise
from PhaseFlowCore.motion.spatial.filling import fill
from PhaseFlowCore.motion.spatial.rendering import saved_fields
from PhaseFlowCore.motion.spatial.rig import Rig
from PhaseFlowCore.motion.spatial.schedule import schedule
from PhaseFlowCore.motion.spatial.timeline import Timeline, track_pair
from PhaseFlowCore.motion.spatial.trajectory import Trajectory
from PhaseFlowCore.motion.voxels import as_type
from PhaseFlowCore.vocabulary import LV, Progress


def through_es(
    rig: Rig, pair: Study, beat: Beat, count: int, es_time: float | None, progress: Progress
) -> tuple[Frames, int]:
    """The frames, and which of them is ES. `es_time`, a share of the cycle, overrules the beat's own."""
    if es_time:
        times, own = np.arange(len(beat.template)) / len(beat.template), contraction(beat.template).argmax()
        beat = replace(beat, template=phase_at(beat.template, np.interp(times, [0, es_time, 1], [0, times[own], 1])))
    plan, device = schedule(beat, count), rig.device
    es = int(plan.contractions.argmax())
    velocity = track_pair(rig, pair)
    trajectory = Trajectory.of(velocity)
    amplitudes = np.interp(plan.contractions, *trajectory.pacing(rig.warper))
    velocities = velocity.scaled(velocity.vectors.new_tensor(amplitudes).view(-1, 1, 1, 1, 1))

    study = pair.spread(np.array([0, es]), count)
    noises = [Noise(to_planes(pair.images[:, frame])) for frame in (0, 1)] if beat.fresh_noise else []
    working = replace(study, images=study.images.astype(np.float32)) if noises else study
    for noise, frame in zip(noises, (0, es), strict=False):
        working.images[:, frame] = noise.clean[:, 0].numpy()
    fill(working, Timeline(velocities, plan.contractions * beat.lv_ef / 100), device, progress)
    for frame in np.flatnonzero(~study.acquired[0]).tolist() if noises else ():
        noisy = noises[0].added(to_planes(working.images[:, frame]), beat.noise_seed, frame)
        study.images[:, frame] = as_type(noisy[:, 0], study.images.dtype)

    # No made frame may have more or less of the LV than the real ones, on which the EF is measured.
    sizes = label_counts(study.labels.swapaxes(0, 1))[LV]
    for frame in np.flatnonzero(~study.acquired[0] & ((sizes <= sizes[es]) | (sizes > sizes[0]))).tolist():
        study.labels[:, frame] = study.labels[:, es if sizes[frame] <= sizes[es] else 0]
    displacement, folded = saved_fields(trajectory.at(amplitudes), study.layout)
    cine, labels = map(study.layout.to_voxels, (study.images, study.labels))
    return Frames(cine, labels, displacement, label_counts(study.labels.swapaxes(0, 1)), plan.phases, folded), es
