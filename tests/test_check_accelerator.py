import json
import subprocess
import sys
from pathlib import Path

import numpy as np

from tests.stored import CLASSIFIER, recorded

TOOL = Path(__file__).parents[1] / "tools" / "check_accelerator"


def write_case(folder, error=0.0, **settings):
    folder.mkdir()
    settings = {"kind": "saved_model", "path": str(CLASSIFIER)} | settings
    (folder / "case.json").write_text(json.dumps(settings))
    want = recorded(CLASSIFIER)
    arrays = {"in/x": want["x"], "in/scale": np.float32(1), "out/logits": want["logits"] + error}
    np.savez(folder / "reference.npz", **arrays)


def test_it_tells_a_right_case_from_a_wrong_one(tmp_path):
    write_case(tmp_path / "right")
    write_case(tmp_path / "wrong", 0.01)
    write_case(tmp_path / "junk", path="case.json")
    done = subprocess.run([sys.executable, TOOL, tmp_path], capture_output=True, text=True)
    assert done.returncode == 1, done.stderr
    device, _, *fixed, cases, verdict = done.stdout.split("\n\n")
    assert device.startswith("Device: ")
    assert len(fixed) == 3
    assert not any("FAILED" in section for section in fixed)
    assert "junk: not supported" in cases
    assert "right: ok\n" in cases
    assert "wrong: FAILED" in cases
    assert verdict.splitlines()[-1].startswith("FAILED on ")
