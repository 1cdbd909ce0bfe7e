import shutil
import subprocess
import sys
from pathlib import Path


def test_no_skips_fails_every_skip_but_a_gpu_tests(tmp_path):
    shutil.copy(Path(__file__).with_name("conftest.py"), tmp_path)
    (tmp_path / "test_module.py").write_text("import pytest\npytest.importorskip('no_such_module')\n")
    (tmp_path / "test_functions.py").write_text(
        "import pytest\ndef test_plain(): pytest.skip()\n@pytest.mark.gpu\ndef test_gpu(): pytest.skip()\n"
    )
    command = [sys.executable, "-m", "pytest", "--no-skips", "--continue-on-collection-errors", "-W", "ignore"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1 and "1 failed, 1 skipped, 1 error" in done.stdout
