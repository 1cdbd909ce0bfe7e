import csv
import errno
import json
import re
import threading
import weakref
from dataclasses import replace
from html import unescape
from itertools import count
from pathlib import Path
from urllib.parse import unquote

import pytest

from PhaseFlowCore.cohorts import results_table
from PhaseFlowCore.cohorts.cases import SETTINGS, Case
from PhaseFlowCore.errors import InputError
from PhaseFlowCore.notices import Notice
from PhaseFlowCore.options import JOBS, OPTIONS, Options, flag_of, options_of
from PhaseFlowCore.results import writers


def table(path="out/cohort.csv"):
    with open(path, newline="", encoding="utf-8-sig") as file:
        return {row["case"]: row for row in csv.DictReader(file)}


@pytest.fixture
def cohort(phaseflow, engine, write_input):
    inputs = [write_input(f"{name}.nii.gz") for name in "abc"]
    return lambda *flags: phaseflow("synthesize", *inputs, "-o", "out", *flags)


def test_a_bad_case_stops_only_itself_and_the_model_loads_once(cohort, engine):
    Path("b.nii.gz").write_bytes(b"")
    engine.notices.append(Notice("series_chosen", "Mind the base."))
    done, rows = cohort("--ef", "40"), table()
    assert done.status == 2 and "2 made, 0 skipped, 1 failed" in done.out and engine.loads == 1
    assert sorted(path.name for path in Path("out").iterdir()) == ["a", "c", "cohort.csv", "index.html"]
    assert [row["status"] for row in rows.values()] == ["done", "failed", "done"]
    assert (rows["a"]["ef_percent"], rows["a"]["warnings"], rows["a"]["synthetic"]) == ("40", "Mind the base.", "true")
    assert "b.nii.gz" in rows["b"]["error"] and rows["b"]["ef_percent"] == ""


def test_an_unexpected_fault_stops_only_its_case_and_gives_status_1(cohort, engine):
    engine.faults.update({1: RuntimeError("odd"), 2: InputError("Bad.")})
    assert cohort().status == 1
    assert "RuntimeError" in table()["a"]["error"] and table()["c"]["status"] == "done"


def test_an_unusable_device_is_one_error_for_the_whole_cohort(cohort, engine):
    def refuse(self, model, device):
        raise InputError("CUDA cannot be used.")

    engine.__init__ = refuse
    done = cohort("--device", "cuda")
    assert (done.status, done.err) == (2, "phaseflow: CUDA cannot be used.\n")


@pytest.mark.parametrize("fault", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left on device")])
def test_a_rerun_goes_on_where_it_stopped(cohort, engine, fault):
    engine.faults[2] = fault
    assert cohort().status == 1 and list(table()) == ["a"]
    first = table()["a"]
    done = cohort()
    assert done.status == 0 and "2 made, 1 skipped" in done.out and len(engine.calls) == 4
    assert list(table()) == ["a", "b", "c"] and table()["a"] == first


def test_one_case_is_written_while_the_next_is_predicted_and_no_more_are_held(cohort, engine, monkeypatch):
    made, run, write, overlap = weakref.WeakSet(), engine.run, writers.write_files, threading.Barrier(2, timeout=60)

    def watched(*args):
        assert len(made) <= 1
        if len(engine.calls) == 1:
            overlap.wait()
        made.add(result := run(*args))
        return result

    def write_beside_the_next(*args):
        if not Path("out/a").exists():
            overlap.wait()
        write(*args)

    engine.run = watched
    monkeypatch.setattr(writers, "write_files", write_beside_the_next)
    assert cohort().status == 0


@pytest.mark.parametrize(("number", "statuses"), [(errno.EIO, ["done", "failed", "done"]), (errno.ENOSPC, ["done"])])
def test_a_failure_in_writing_is_its_own_cases_and_a_full_disk_stops_all(cohort, monkeypatch, number, statuses):
    calls, write = count(), writers.write_files

    def fail_once(*args):
        if next(calls) == 1:
            raise OSError(number, "no")
        write(*args)

    monkeypatch.setattr(writers, "write_files", fail_once)
    assert cohort().status == 1 and [row["status"] for row in table().values()] == statuses
    assert not Path("out/b").exists() and not list(Path("out").glob(".*"))


def test_a_case_may_read_the_result_before_it(phaseflow, engine, write_input):
    Path("cases.csv").write_text(
        f"input,name,mask\n{write_input('a.nii')},first,\na.nii,second,out/first/labels.nii.gz\n"
    )
    assert phaseflow("synthesize", "cases.csv", "-o", "out").status == 0 and engine.calls[1].mask
    assert "2 skipped" in phaseflow("synthesize", "cases.csv", "-o", "out", "--overwrite").out


@pytest.mark.parametrize("column", ["input", "mask", "es"])
@pytest.mark.parametrize("order", [1, -1])
def test_no_case_replaces_what_another_reads(cohort, phaseflow, column, order):
    cohort()
    before = Path("out/a/summary.json").read_text()
    reader = {"input": "b.nii.gz", "name": "reader", "mask": "", "es": "", column: "out/a/labels.nii.gz"}
    rows = ["c.nii.gz,a,,", ",".join(reader.values())][::order]
    Path("cases.csv").write_text("\n".join([",".join(reader), *rows]))
    assert phaseflow("synthesize", "cases.csv", "-o", "out", "--ef", "30", "--overwrite").status == 2
    assert Path("out/a/summary.json").read_text() == before and "is an input of this run" in table()["a"]["error"]
    assert table()["reader"]["status"] == "done"


def test_results_that_need_review_are_counted_and_marked(cohort, phaseflow, engine):
    engine.notices.append(Notice("series_chosen", "Used series 5."))
    done = cohort()
    assert "review" not in done.out and "  Note: Used series 5." in done.out
    engine.notices.append(Notice("images_ghosted", "Look at slice 3."))
    engine.changes["suspect"] = [{"slice": 3, "frames": [1, 2], "reason": "ghosted"}]
    done = phaseflow("measure", "a.nii.gz", "b.nii.gz", "-o", "out", "--overwrite")
    assert done.status == 0 and "  Needs review: Look at slice 3." in done.out and "2 results need review" in done.out
    marks = [(row["needs_review"], row["suspect_images"]) for row in table().values()]
    assert marks == [("true", "2"), ("true", "2"), ("false", "0")]
    assert f"result ID {table()['a']['fingerprint'][:8]}" in done.out


def test_a_cell_that_means_something_else_is_named_by_its_column(phaseflow, engine, write_input):
    write_input("a.nii")
    rows = "a.nii,number,12,,\na.nii,word,,baseline,\na.nii,flag,,,yes\na.nii,good,,,\n"
    Path("cases.csv").write_text(f"input,name,ES,Phase,Mask\n{rows}")
    assert phaseflow("synthesize", "cases.csv", "-o", "out").status == 2
    number, word, flag, good = (row["error"] for row in table().values())
    assert "column 'ES' on line 2 of cases.csv" in number and "12 is a number" in number and "es_frame" in number
    assert "column 'Phase' on line 3" in word and "not 'baseline'; rename the column" in word
    assert "column 'Mask' on line 4" in flag and "must name a file" in flag and not good


@pytest.mark.parametrize("job", JOBS)
def test_every_option_of_a_job_is_a_flag_and_a_column_and_another_jobs_is_copied(phaseflow, engine, write_input, job):
    options = {"pathology": "DCM", "ef": 35, "frames": 12, "heart_rate": 72, "ed_frame": 1, "seed": 3, "rv_ef": 40}
    options |= {"phase": "es", "weaken": "LAD:0.5;7", "delay": "LCX:120", "noise": "fresh", "discard": "3-4:2"}
    options |= {"covers": 0.8, "height": 172, "weight": 70, "repair": True, "keep": "2", "es_frame": 3}
    options |= {"papillary": "wall", "label": "007", "appearance": "warp"}
    cells = {"input": write_input("a.nii"), "es": write_input("es.nii", 2), **options}
    assert options.keys() == OPTIONS.keys()
    flags = [
        flag_of(name) + f"={cells[name]}" * (name != "repair") for name in options_of(job, SETTINGS) if name in cells
    ]
    phaseflow(job, "a.nii", "-o", "alone", *flags)
    Path("cases.csv").write_text(f"{','.join(cells)}\n{','.join(map(str, cells.values()))}\n")
    done, row = phaseflow(job, "cases.csv", "-o", "out"), table()["a"]
    expected = Options(**{name: options[name] for name in options_of(job)}), job != "complete"
    assert [(call.options, bool(call.es)) for call in engine.calls] == [expected] * 2
    assert row["job"] == job and row["label"] == "007" and not done.err
    for name in options.keys() - options_of(job):
        assert row.get(f"manifest_{name}", row[name]) == str(options[name])
    assert done.out.endswith(json.loads(Path("out/a/summary.json").read_text())["notice"] + "\n")
    is_predicted = job == "synthesize"
    assert (bool(row["predicted_ef_percent"]), bool(row["measured_ef_percent"])) == (is_predicted, not is_predicted)
    assert row["measured_edv_ml"] == row["edv_ml"] and bool(row["marked_segments"]) == (job == "measure")
    assert float(row[f"{'predicted' if is_predicted else 'measured'}_global_circumferential_strain_percent"]) < 0


def test_another_cases_damaged_summary_is_listed_as_failed(cohort, phaseflow):
    cohort()
    summary = json.loads(Path("out/a/summary.json").read_text())
    Path("out/a/summary.json").write_text(json.dumps(summary | {"discarded": None}))
    assert phaseflow("synthesize", "b.nii.gz", "c.nii.gz", "-o", "out").status == 0
    assert (table()["a"]["status"], table()["a"]["ef_percent"]) == ("failed", "")
    assert "1 made, 2 skipped" in cohort().out and table()["a"]["status"] == "done"


def test_shards_share_the_cases_and_a_last_run_joins_their_tables(cohort, engine):
    assert [cohort("--shard", f"{index}/4").status for index in (1, 2, 3, 4)] == [0] * 4
    assert [list(table(f"out/cohort-{index}-of-4.csv")) for index in (1, 2, 3, 4)] == [["a"], ["b"], ["c"], []]
    assert cohort().status == 0 and list(table()) == ["a", "b", "c"] and len(engine.calls) == 3


def test_a_second_batch_keeps_the_first_in_the_table(cohort, phaseflow, write_input):
    cohort()
    Path("out/b").rename("elsewhere")
    phaseflow("synthesize", write_input("d.nii"), write_input("e.nii"), "-o", "out")
    assert list(table()) == ["a", "c", "d", "e"]


def test_a_manifest_named_like_the_table_is_not_lost(phaseflow, engine, write_input):
    Path("cohort.csv").write_text(text := f"input\n{write_input('a.nii')}\n")
    done = phaseflow("synthesize", "cohort.csv", "-o", ".")
    assert done.status == 2 and Path("cohort.csv").read_text() == text and not engine.calls


def test_each_row_of_a_manifest_has_its_own_options_over_the_flags(phaseflow, engine, write_input):
    write_input("study/a.nii")
    Path("study/cases.csv").write_text("input,name,ef\na.nii,low,20\na.nii,,\na.nii,typo,2O\n")
    done = phaseflow("synthesize", "study/cases.csv", "-o", "out", "--ef", "50")
    assert done.status == 2 and "line 4 of" in table()["typo"]["error"]
    assert {name: row["ef_percent"] for name, row in table().items()} == {"low": "20", "a": "50", "typo": ""}


def test_names_stay_text_in_a_spreadsheet(phaseflow, engine, write_input):
    inputs = [write_input(name) for name in ("=1+1.nii", "@a.nii", "+b;=2.nii", "心 ü,c.nii")]
    for _ in range(2):
        assert phaseflow("synthesize", *inputs, "-o", "out").status == 0
        assert list(table()) == ["'=1+1", "'@a", "'+b;'=2", "心 ü,c"] and table()["'@a"]["input"] == "'@a.nii"


def test_an_unexpected_faults_text_stays_out_of_the_log_and_the_table(cohort, engine):
    private = "study/Doe^Jane.dcm"
    faults = [ValueError(private), OSError(errno.EIO, private, private), RuntimeError("CUDA out of memory")]
    engine.faults.update(enumerate(faults, start=1))
    done = cohort()
    assert done.status == 1 and "Doe" not in done.out + done.err + Path("out/cohort.csv").read_text("utf-8")
    for row, cause in zip(table().values(), ("ValueError in", "input/output error", "not enough memory"), strict=True):
        assert cause in row["error"]


def test_no_table_keeps_the_values_of_a_result_that_was_replaced(cohort, phaseflow, result_of):
    cohort("--ef", "40")
    cohort("--ef", "40", "--shard", "1/1")
    tables = ["out/cohort.csv", "out/cohort-1-of-1.csv"]
    phaseflow("synthesize", "c.nii.gz", "-o", "out/a", "--ef", "20", "--overwrite")
    assert [(table(path)["a"]["ef_percent"], table(path)["a"]["input"]) for path in tables] == [("20", "c.nii.gz")] * 2
    cohort("--ef", "30", "--shard", "2/3", "--overwrite")
    assert [table(path)["b"]["ef_percent"] for path in tables] == ["30"] * 2
    other = result_of("synthesize")
    replace(other, summary=other.summary | {"ef_percent": 10}).save("out/c", overwrite=True)
    phaseflow("synthesize", "b.nii.gz", "b.nii.gz", "-o", "out", "--ef", "30")
    assert (table()["c"]["ef_percent"], table()["c"]["input"]) == ("10", "")


@pytest.mark.parametrize("step", ["replace", "open"])
def test_a_table_that_is_held_open_stops_no_case(cohort, monkeypatch, step):
    def refuse(path, *others, **options):
        if "cohort.csv" in (path.name, getattr(others and others[0], "name", "")):
            raise PermissionError(errno.EACCES, "Permission denied")
        return usual(path, *others, **options)

    cohort("--ef", "40")
    monkeypatch.setattr("time.sleep", lambda _: None)
    with monkeypatch.context() as held:
        usual = getattr(Path, step)
        held.setattr(Path, step, refuse)
        done = cohort("--ef", "30", "--overwrite")
    assert done.status == 1 and "3 made" in done.out and "out of date" in done.out and done.err.count("\n") == 1
    assert "3 skipped" in cohort("--ef", "30").out and {row["ef_percent"] for row in table().values()} == {"30"}


def test_a_case_may_be_named_like_a_table(phaseflow, engine, write_input):
    inputs = [write_input(name) for name in ("cohort.csv.nii", "Cohort-1-of-2.CSV.nii", "index.html.nii")]
    assert phaseflow("synthesize", *inputs, "-o", "out").status == 0
    assert list(table()) == ["cohort_csv", "Cohort-1-of-2_CSV", "index_html"]


def test_two_runs_keep_each_others_rows(cohort, engine, phaseflow, write_input):
    synthesize = engine.run

    def with_another_run_meanwhile(*args, **kwargs):
        if len(engine.calls) == 1:
            engine.run = synthesize
            phaseflow("synthesize", write_input("d.nii"), "missing.nii", "-o", "out")
        return synthesize(*args, **kwargs)

    engine.run = with_another_run_meanwhile
    cohort()
    assert sorted(table()) == ["a", "b", "c", "d", "missing"]


def test_a_manifests_other_columns_come_through_as_text_and_stay(phaseflow, engine, write_input):
    write_input("a.nii")
    Path("cases.csv").write_text("ID,input,status,=x,gls,notice\n007,a.nii,alive,=1+1,-18.50,NA\n1e5,gone.nii,,,,\n")
    expected = {"ID": "007", "manifest_status": "alive", "'=x": "'=1+1", "gls": "-18.50", "notice": "NA"}
    phaseflow("synthesize", "cases.csv", "-o", "out")
    assert list(table()["a"].items())[-5:] == list(expected.items())
    assert (table()["a"]["status"], table()["gone"]["ID"]) == ("done", "1e5")
    phaseflow("synthesize", "a.nii", write_input("b.nii"), "-o", "out")
    assert table()["a"].items() >= expected.items() and list(table()) == ["a", "b"]


def listed(path="out/index.html"):
    """Return the text of each case on the page, in order."""
    articles = re.findall(r"<article>(.*?)</article>", Path(path).read_text("utf-8"), re.DOTALL)
    return [" ".join(unescape(re.sub(r"<[^>]*>", " ", article)).split()) for article in articles]


def test_the_page_leads_with_calls_for_review_and_follows_a_replaced_result(cohort, phaseflow, engine):
    Path("b.nii.gz").write_bytes(b"")
    assert "index.html to see the cases" in cohort("--ef", "40").out
    assert [case[0] for case in listed()] == ["b", "a", "c"] and "LV EF ○ 40.0 %" in listed()[1]
    engine.notices += [Notice("artefact", "A <dark> band."), Notice("series_chosen", "Used series 5.")]
    engine.changes["marked_segments"] = [2, 16]
    phaseflow("measure", "c.nii.gz", "-o", "out/c", "--overwrite")
    first, row = listed()[0], table()["c"]
    assert first.startswith("c measure") and first.endswith("A <dark> band.") and "○" not in first
    assert f"LV EF {float(row['ef_percent']):.1f} %" in first and list(row)[:3] == ["case", "status", "needs_review"]
    assert (row["marked_segment_names"], row["marked_segments"]) == ("basal anteroseptal, apical lateral", "2")
    assert row["ed_frame"] == "0" and float(row["global_circumferential_strain_percent"]) < 0


def test_the_page_shows_only_names_and_labels_as_text_and_its_links_resolve(phaseflow, engine, write_input):
    rows = f"{write_input('Doe.nii')},=a #1%20&心,<b>x</b>,Doe\nDoe/gone.nii,lost,,Doe\n"
    Path("cases.csv").write_text(f"input,name,label,patient\n{rows}", "utf-8")
    phaseflow("synthesize", "cases.csv", "-o", "out")
    page = Path("out/index.html").read_text("utf-8")
    assert "Doe" not in page and listed()[1].startswith("=a #1%20&心 <b>x</b> synthesize")
    addresses = re.findall(r'(?:href|src)="([^#"]*)"', page)
    assert len(addresses) == 3 and all(Path("out", unquote(address)).is_file() for address in addresses)


def test_a_page_of_the_users_own_is_kept(cohort):
    Path("out").mkdir()
    Path("out/index.html").write_text("mine")
    done = cohort()
    assert done.status == 0 and done.err.count("did not write") == 1 and "index.html" not in done.out
    assert Path("out/index.html").read_text() == "mine"


def test_the_page_has_every_finished_case_after_an_interruption(cohort, engine, monkeypatch):
    monkeypatch.setattr(results_table, "_PAGE_LAG", 2)
    engine.faults[3] = KeyboardInterrupt()
    assert cohort().status == 1 and len(listed()) == 2


def test_the_pages_cost_grows_only_as_the_cohort_does(tmp_path, monkeypatch):
    written, cohort_table = [], results_table.CohortTable(tmp_path / "cohort.csv")
    monkeypatch.setattr(results_table, "write_index", lambda path, rows, folders: written.append(len(rows)))
    for index in range(100):
        cohort_table.add(results_table.case_row(str(index), Case(Path("a.nii"), {}), error="Bad."))
        cohort_table.write(is_last=False)
    assert written[-1] > 90 and sum(written) < 11 * 100
