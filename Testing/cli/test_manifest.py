import pytest

from PhaseFlowCore.cohorts.cases import parse_settings
from PhaseFlowCore.cohorts.manifest import read_manifest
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
    assert parse_settings(case.settings)[1:] == (tmp_path / "masks" / "a.nii", "7")


def test_a_single_column_may_hold_commas(read):
    assert read("input\nfirst, second.nii\n")[0].path.name == "first, second.nii"


def test_an_unknown_column_is_named(read, capsys):
    read("input,diagnosis\na.nii,DCM\n")
    assert "ignoring 'diagnosis'" in capsys.readouterr().err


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
