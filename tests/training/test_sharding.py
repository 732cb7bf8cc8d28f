"""Training on 8 devices, and in two processes, against training on one device."""

import socket
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def run_together(*argument_lists):
    processes = [
        subprocess.Popen(
            [sys.executable, "-m", "tests.training.meshes", *map(str, arguments)],
            cwd=ROOT,
            stderr=subprocess.PIPE,
            text=True,
        )
        for arguments in argument_lists
    ]
    try:
        for process in processes:
            _, messages = process.communicate(timeout=600)
            assert process.returncode == 0, messages
    finally:
        for process in processes:
            process.kill()


@pytest.mark.parametrize(
    "check", ["train_and_save", "sharded_reads", "loops_under_shard_map", "batch_statistics"]
)
def test_on_8_devices(check, tmp_path):
    run_together([check, tmp_path])


def test_in_two_processes(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"127.0.0.1:{server.getsockname()[1]}"
    run_together(*(["train_and_save", tmp_path, address, rank] for rank in range(2)))
