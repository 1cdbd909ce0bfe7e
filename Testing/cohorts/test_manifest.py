from pathlib import Path

import pytest

from PhaseFlowCore.cohorts.cases import Case, case_names, parse_settings
from PhaseFlowCore.cohorts.manifest import is_manifest, read_manifest
from PhaseFlowCore.errors import InputError
from PhaseFlowCore.options import Options


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "cases.csv").write_bytes(text.encode(encoding))
        return read_manifest(tmp_path / "cases.csv", {})

    return read


@pytest.mark.parametrize(
    "text",
    [
        "input,ef,heart_rate\nscans/ü.nii,35.5,72\nb.nii,,\n",
        "\ufeffinput,ef,heart_rate\r\nscans\\ü.nii,35.5,72.0\r\nb.nii,NA,nan\r\n,,\r\n",
        "input,ef,heart_rate\rscans/ü.nii,35.5,72\rb.nii",
        "sep=;\ninput;ef;heart_rate\nscans/ü.nii;35,5;72,0\nb.nii;;\n",
        "Input\tEF (%)\tHeart rate [bpm]\nscans/ü.nii\t35.5 %\t\uff17\uff12\xa0bpm\nb.nii\t\t\n",
        'Study, 2024\n\n"input", "ef", "heart-rate",\n "scans/ü.nii" , "35,5", 72,\n\n# done already\nb.nii,-,N/A,\n',
        ',heart_rate,input,ef_percent,notes\n0,72,scans/ü.nii,35.5,"two\nlines"\n1,,b.nii,,\n',
    ],
)
def test_tables_as_people_save_them_give_the_same_cases(read, tmp_path, text):
    assert [(case.path, parse_settings(case.settings).options, case.fault) for case in read(text)] == [
        (tmp_path / "scans" / "ü.nii", Options(ef=35.5, heart_rate=72), None),
        (tmp_path / "b.nii", Options(), None),
    ]


def test_masks_start_from_the_manifest_and_absolute_paths_stay(read, tmp_path):
    (case,) = read(f"input,mask,series\n{tmp_path.parent / 'study'},masks/a.nii,7.0\n")
    assert case.path == tmp_path.parent / "study"
    assert parse_settings(case.settings)[1:] == (tmp_path / "masks" / "a.nii", None, "7")


@pytest.mark.parametrize(
    ("heading", "cell"), [("height", "172"), ("Height (cm)", "172 cm"), ("Height (m)", "1,72"), ("height", "1.72 m")]
)
def test_a_height_may_be_in_centimetres_or_metres(read, heading, cell):
    assert parse_settings(read(f"input;{heading}\na.nii;{cell}\n")[0].settings).options.height == 172


def test_a_single_column_may_hold_commas(read):
    assert read("input\nfirst, second.nii\n")[0].path.name == "first, second.nii"


def test_other_columns_are_kept_as_typed_and_only_a_near_miss_is_warned_of(read, capsys):
    [case] = read("ID,input,note,heartrat,note,age\n007,a.nii,NA,72,1e5\n")
    assert case.own_cells == {"ID": "007", "note": "NA", "heartrat": "72", "note_2": "1e5", "age": ""}
    [warning] = capsys.readouterr().err.splitlines()
    assert "'heartrat'" in warning and "heart_rate" in warning


@pytest.mark.parametrize("heading", ["LVEF", "LV EF", "EF (LV)", "lv_ef (%)", "EF [LV, %]", "% EF", "EF\uff08%\uff09"])
def test_the_lvs_ef_under_any_name(read, heading):
    assert read(f'input,"{heading}"\na.nii,35\n')[0].settings == {"ef": "35"}


@pytest.mark.parametrize("heading", ["EF (RV)", "RVEF", "RV EF", "EF [RV, %]", "EF (%) RV", "EF (LA)", "EF (bpm)"])
def test_no_other_ef_is_the_lvs(read, heading):
    is_rv = "RV" in heading and not heading.endswith("RV")
    assert read(f'input,"{heading}"\na.nii,35\n')[0].settings == ({"rv_ef": "35"} if is_rv else {})


def test_a_switch_is_yes_or_no_and_never_a_slice(read):
    *good, bad = read("input,repair\na,1\na,TRUE\na,yes\na,1.0\na,0\na,No\na,\na,3\n")
    assert [parse_settings(case.settings).options.repair for case in good] == [True] * 4 + [None] * 3
    assert "column 'repair'" in bad.fault and "yes or no" in bad.fault


def test_a_workbook_gets_the_way_to_a_manifest(tmp_path):
    assert is_manifest(tmp_path / "cases.XLSX")
    with pytest.raises(InputError, match=r"workbook.*CSV UTF-8"):
        read_manifest(tmp_path / "cases.XLSX", {})


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("a.nii,35,5,1", "do not match the header"),
        (",35,1", "input is empty"),
        ("a.nii,0.35,1", "EF in percent"),
        ("a.nii,35,1.000", "not '1.000'"),
    ],
)
def test_a_bad_row_is_named_and_spoils_no_other(read, row, cause):
    bad, good = read(f"Title\ninput,ef,seed\n{row}\nb.nii,,\n")
    assert "line 3 of" in bad.fault and cause in bad.fault and good.fault is None


@pytest.mark.parametrize(
    ("text", "encoding", "cause"),
    [
        ("", "utf-8", "no column headed input"),
        ("a.nii,35\n", "utf-8", "no column headed input"),
        ("input,ef\n", "utf-8", "lists no cases"),
        ("input,ef,EF\na.nii,1,2\n", "utf-8", "two columns for ef"),
        ('input,notes\na.nii,"open\nb.nii,\nc.nii,\n', "utf-8", "quote on line 2"),
        ("input\nü.nii\n", "cp1252", "CSV UTF-8"),
        ("input\na.nii\n", "utf-16", "CSV UTF-8"),
    ],
)
def test_an_unusable_table_is_refused_with_the_cause(read, text, encoding, cause):
    with pytest.raises(InputError, match=rf"cases\.csv: .*{cause}"):
        read(text, encoding)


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
