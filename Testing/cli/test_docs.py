"""The manual's examples run with the shipped model, and its tables name what there is."""

import json
import re
import shlex
from dataclasses import replace
from pathlib import Path

import pytest

from PhaseFlowCore.cli.cohort_rows import COLUMNS
from PhaseFlowCore.cli.main import build_parser
from PhaseFlowCore.cohorts.cases import SETTING_NAMES
from PhaseFlowCore.experiment.entries import load_plan
from PhaseFlowCore.figures.summary import FIGURE_NAMES, Summary
from PhaseFlowCore.imaging.dicom_export import write_dicom_cine
from PhaseFlowCore.imaging.nifti import write_nifti
from PhaseFlowCore.options import OPTIONS_OF
from PhaseFlowCore.training.settings import load_recipe
from Testing.cli.stand_in import known_cine, known_result, small_beat

ROOT = Path(__file__).resolve().parents[2]
PAGES = [page.relative_to(ROOT).as_posix() for page in (*ROOT.glob("*.md"), *sorted(ROOT.glob("docs/*.md")))]


def text_of(page):
    return (ROOT / page).read_text(encoding="utf-8")


def blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```", text_of(page), re.MULTILINE | re.DOTALL)


def commands(block):
    lines = re.findall(r"^(?:\S*/)?phaseflow (.*)", block.replace("\\\n", ""), re.MULTILINE)
    return [shlex.split(line, comments=True) for line in lines]


def named_in(page):
    return set(re.findall(r"`([^`\n]+)`", text_of(page)))


@pytest.fixture
def example_inputs(tmp_path):
    beat = small_beat(6, (80, 80, 5), (2.0, 2.0, 16.0))
    ed, cine = beat.cine.frame(0), beat.cine
    files = {"ed": ed.voxels, "patient_ed": ed.voxels, "cine": cine.voxels, "mask": beat.labels[..., 0]}
    files["es"] = cine.voxels[..., 2]
    for name, voxels in files.items():
        write_nifti(tmp_path / f"{name}.nii.gz", voxels, ed.affine, synthetic=False)
    write_dicom_cine(tmp_path / "study", cine.voxels, ed, 60)


@pytest.mark.parametrize("page", ["README.md", "docs/command-line.md"])
def test_the_commands_run(phaseflow, example_inputs, page):
    ran = 0
    for language, block in blocks(page):
        if language == "csv":
            Path("cases.csv").write_text(block)
        for words in commands(block):
            if words[0] in ("demo", "synthesize", "complete", "measure"):
                done = phaseflow(*words)
                assert done.status == 0, (words, done.err)
                ran += 1
    assert ran


@pytest.mark.parametrize("page", ["README.md", "docs/python-api.md", "docs/contributing.md"])
def test_the_python_examples_run(example_inputs, tmp_path, monkeypatch, page):
    monkeypatch.chdir(tmp_path)
    code = "\n".join(block for language, block in blocks(page) if language == "python")
    assert code
    exec(compile(code, page, "exec"), {})


def test_every_command_on_any_page_parses():
    shown = [words for page in PAGES for _, block in blocks(page) for words in commands(block) if "--help" not in words]
    assert shown and all(build_parser().parse_args(words).run for words in shown)


def test_the_settings_shown_are_valid(tmp_path):
    for page in ("training", "experiment"):
        [settings] = [block for language, block in blocks(f"docs/{page}.md") if language == "yaml"]
        (tmp_path / page).write_text(settings)
    assert load_recipe("standard", tmp_path / "training").model.name == "my-site"
    assert load_plan("compact", tmp_path / "experiment").entries[-1].design.recipe.training.losses.bending == 10


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", text_of(page)):
        linked = Path(page).parent / target if target else page
        assert (ROOT / linked).exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", text_of(linked), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("job", OPTIONS_OF)
def test_every_flag_and_manifest_column_is_documented(phaseflow, capsys, job):
    with pytest.raises(SystemExit):
        phaseflow(job, "--help")
    flags = set(re.findall(r"--[a-z-]+", capsys.readouterr().out)) - {"--help"}
    assert flags | set(SETTING_NAMES) <= named_in("docs/command-line.md")


def test_every_file_key_and_column_is_documented(tmp_path):
    result = known_cine("measure")
    curves = replace(known_result().curves, measured_lv=result.curves.lv)
    replace(result, curves=curves).save(tmp_path, exports=["seq.nrrd", "mp4"])
    summary = json.loads((tmp_path / "summary.json").read_text())
    headings = [name for table in tmp_path.glob("*.csv") for name in table.read_text().splitlines()[0].split(",")]
    by_source = {f"{source}_{name}" for source in ("measured", "predicted") for name in FIGURE_NAMES}
    names = {*summary, *Summary.__annotations__, *summary["files"], *headings, *COLUMNS} - by_source
    assert names <= named_in("docs/results-format.md")
