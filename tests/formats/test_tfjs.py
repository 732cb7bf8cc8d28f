import shutil

import numpy as np
import pytest

import tf2jax
from tests.stored import DATA, assert_close


def test_fused_ops_and_quantised_weights_in_shards(tmp_path):
    folder = DATA / "web_model"
    for path in (folder, folder / "model.json", shutil.make_archive(tmp_path / "m", "zip", folder)):
        fn, params = tf2jax.load(path)
        assert_close(params["w"], [[-1, 0.5], [1, 3]])
        assert_close(fn.apply(params, x=np.float32([[1, 2]]))["y"], [[0, 6.75]])


@pytest.mark.parametrize(
    ("new", "words"),
    [("3.bin", "does not exist"), ("../2.bin", "outside of its folder"), ("1.bin", "truncated")],
)
def test_a_wrong_shard(tmp_path, new, words):
    path = shutil.copytree(DATA / "web_model", tmp_path / "m") / "model.json"
    path.write_text(path.read_text().replace("2.bin", new))
    with pytest.raises(tf2jax.Tf2JaxError, match=words):
        tf2jax.load(path)
