"""One of each file that the command line writes, as users have stored them.

python -m tests.promises.samples writes those that are not stored yet.
"""

import contextlib
import io
import json
import tempfile
from pathlib import Path

from tests.checking.support import planted
from tests.promises.support import DATA
from tf2jax._cli import main

STORED = DATA / "written"
ROOT = Path(__file__).parents[2]


def _printed(command, status=0):
    # Relative paths keep this machine out of the files.
    with contextlib.chdir(ROOT), contextlib.redirect_stdout(io.StringIO()) as out:
        assert main(command) == status
    return out.getvalue()


def write(folder):
    tabular, recurrent = "tests/promises/data/tabular", "tests/data/recurrent"
    (inputs := folder / "inputs.json").write_text(json.dumps({"city": ["Oslo", {"b64": "/w=="}]}))
    for name in ("outputs.json", "outputs.npz"):
        _printed(["run", tabular, "--signature=visit", f"--inputs={inputs}", f"-o{folder / name}"])
    _printed(["export", "tests/data/classifier", str(folder / "export")])
    (folder / "inspect.json").write_text(_printed(["inspect", tabular, "--json", "--tensors"]))
    check = ["check", recurrent, f"--against={recurrent}.recording", "--json"]
    with planted("Tanh"):
        report = _printed([*check, f"--junit={folder / 'check.xml'}"], status=1)
    (folder / "check.json").write_text(report)


if __name__ == "__main__":
    STORED.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=DATA) as scratch:
        write(Path(scratch))
        for path in Path(scratch).iterdir():
            if not (STORED / path.name).exists():
                path.rename(STORED / path.name)
