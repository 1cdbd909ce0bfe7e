"""A fresh Slicer with the unpacked archive: installed_run.py MODULE_FOLDER PATIENT_FILE WORK_FOLDER. Prints JSON."""

import json
import sys
from pathlib import Path

import numpy as np
import slicer

from Testing.slicer_extension.harness.application import Slicer, install_stand_ins

module_folder, patient_file, work_folder = sys.argv[1:]
# Slicer's own process must do without these: it does not bundle them, or in another version.
sys.modules.update(
    dict.fromkeys(["torch", "nibabel", "nrrd", "yaml", "safetensors", "pydicom", "rich", "av", "filelock", "jinja2"])
)
install_stand_ins(module_folder)
app = Slicer(Path(work_folder))
with app.watching() as problems:
    app.dialogs.path = patient_file
    app.click("loadFileButton")
    app.logic.choose(frames=6)
    app.click("synthesizeButton")
    assert app.ui.errorLabel.text == "", app.ui.errorLabel.text
    result, ed = app.logic.result(), slicer.util.arrayFromVolume(app.logic.choices().input)
    changes, cavities = [], []
    for frame in range(result.browser.GetNumberOfItems()):
        result.browser.SetSelectedItemNumber(frame)
        cine = result.proxy("cine")
        changes.append(float(np.abs(slicer.util.arrayFromVolume(cine) - ed.astype(float)).mean()))
        cavity = slicer.util.arrayFromSegmentBinaryLabelmap(result.proxy("segmentation"), "LV", cine)
        cavities.append(np.count_nonzero(cavity) * float(np.prod(cine.GetSpacing())) / 1000)
    app.click("loadPhantomButton")
    report = {"summary": result.summary, "changes": changes, "cavities": cavities, "error": app.ui.errorLabel.text}
    app.widget.cleanup()
print(json.dumps(report | {"problems": list(map(str, problems)), "core": sys.modules["PhaseFlowCore"].__file__}))
