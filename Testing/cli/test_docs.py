"""The manual's examples run with the shipped model, and its tables name what there is."""

import json
import re
import shlex
from pathlib import Path

import pytest

from PhaseFlowCore.cli.main import build_parser
from PhaseFlowCore.cohorts.cases import SETTINGS
from PhaseFlowCore.cohorts.results_table import COLUMNS
from PhaseFlowCore.experiment.plan import load_plan
from PhaseFlowCore.imaging.nifti import write_nifti
from PhaseFlowCore.metrics.ventricles import MEASUREMENTS
from PhaseFlowCore.options import JOBS
from PhaseFlowCore.training.recipes import load_recipe
from Testing.imaging.made_dicom import export_cine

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
def example_inputs(tmp_path, beat):
    ed, cine = beat.cine.frame(0), beat.cine
    files = {"ed": ed.voxels, "cine": cine.voxels, "es": cine.voxels[..., 2]}
    for name, voxels in files.items():
        write_nifti(tmp_path / f"{name}.nii.gz", voxels, ed.affine, synthetic=False)
    export_cine(tmp_path / "study", cine.voxels, ed, kinds="acquired")


@pytest.mark.parametrize("page", ["README.md", "docs/command-line.md", "docs/cohorts.md"])
def test_the_commands_run(phaseflow, example_inputs, page):
    ran = 0
    for language, block in blocks(page):
        if language == "csv":
            Path("cases.csv").write_text(block)
        for words in commands(block):
            if words[0] in ("demo", *JOBS):
                done = phaseflow(*words)
                assert done.status == 0, (words, done.err)
                ran += 1
    assert ran


@pytest.mark.parametrize("page", ["README.md", "docs/python-api.md"])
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


def test_every_manifest_column_is_documented():
    assert set(SETTINGS) <= named_in("docs/cohorts.md")


@pytest.mark.parametrize(("command", "page"), [("train", "training"), ("evaluate", "experiment"), ("experiment",) * 2])
def test_every_flag_of_the_research_commands_is_documented(phaseflow, capsys, command, page):
    with pytest.raises(SystemExit):
        phaseflow(command, "--help")
    flags = set(re.findall(r"^  (--[a-z-]+)", capsys.readouterr().out, re.MULTILINE))
    assert len(flags) > 4 and flags <= set(re.findall(r"--[a-z-]+", text_of(f"docs/{page}.md")))


def test_every_file_key_and_column_is_documented(tmp_path, result_of):
    names = set(COLUMNS) - {f"{source}_{name}" for source in ("measured", "predicted") for name in MEASUREMENTS}
    for job in JOBS:
        result_of(job).save(folder := tmp_path / job, exports=["seq.nrrd", "mp4"] * (job == "synthesize"))
        summary = json.loads((folder / "summary.json").read_text())
        headers = [table.read_text("utf-8-sig").splitlines()[0] for table in folder.glob("*.csv")]
        names |= {*summary, *summary["files"], *",".join(headers).split(",")}
    # The columns of each segment's strain are documented by their pattern.
    assert not [name for name in names - named_in("docs/results-format.md") if not re.match(r"segment_\d+_", name)]
