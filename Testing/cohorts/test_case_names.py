from pathlib import Path

import pytest

from PhaseFlowCore.cohorts.case_names import case_names
from PhaseFlowCore.cohorts.cases import Case
from PhaseFlowCore.errors import InputError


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
