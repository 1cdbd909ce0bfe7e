import csv
import errno
import weakref
from pathlib import Path

import pytest

from PhaseFlowCore.cohorts.case_names import case_names
from PhaseFlowCore.cohorts.cases import Case
from PhaseFlowCore.errors import InputError


def table(path="out/cohort.csv"):
    with open(path, newline="", encoding="utf-8-sig") as file:
        return {row["case"]: row for row in csv.DictReader(file)}


@pytest.fixture
def cohort(phaseflow, engine, write_input):
    inputs = [write_input(f"{name}.nii.gz") for name in "abc"]
    return lambda *flags: phaseflow("synthesize", *inputs, "-o", "out", *flags)


def test_a_bad_case_stops_only_itself_and_the_model_loads_once(cohort, engine):
    Path("b.nii.gz").write_bytes(b"")
    engine.warnings.append("Mind the base.")
    done, rows = cohort("--ef", "40"), table()
    assert done.status == 2 and "2 made, 0 skipped, 1 failed" in done.out and engine.loads == 1
    assert sorted(path.name for path in Path("out").iterdir()) == ["a", "c", "cohort.csv"]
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


def test_no_result_is_held_while_the_next_is_made(cohort, engine):
    made, synthesize = weakref.WeakSet(), engine.synthesize

    def watched(*args, **kwargs):
        assert not made
        made.add(result := synthesize(*args, **kwargs))
        return result

    engine.synthesize = watched
    assert cohort().status == 0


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


@pytest.mark.parametrize(
    ("paths", "names"),
    [
        ("a.nii.gz b.seq.nrrd sub.01.NII 1.2.840/", "a b sub.01 1.2.840"),
        ("p1/ed.nii p2/ED.nii.gz p2/es.nii", "p1_ed p2_ED es"),
        ("p1/sax/ed.nii p2/sax/ed.nii", "p1_sax_ed p2_sax_ed"),
        ("a.nii a.nrrd ./a.nii a_2.nii", "a a_2 a_3 a_2_2"),
        ("p1/ed.nii p2/ed.nii x/p1_ed.nii", "cases_p1_ed p2_ed x_p1_ed"),
    ],
)
def test_cases_never_share_a_folder(paths, names):
    assert case_names([Case(Path("/cases", path), {}) for path in paths.split()]) == names.split()


def test_a_given_name_stays_inside_the_output_folder_and_is_used_once():
    given = ["..", "../up", "/root", "a"]
    cases = [Case(Path("a.nii"), {}), *(Case(Path("a.nii"), {}, name) for name in given)]
    assert case_names(cases) == ["a_2", "__", "_._up", "_root", "a"]
    with pytest.raises(InputError, match="Two cases"):
        case_names([*cases, Case(Path("b.nii"), {}, "A")])
