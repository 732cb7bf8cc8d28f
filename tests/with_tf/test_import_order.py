from tests.programs.support import in_a_new_process


def test_after_tensorflow_we_import_and_run_and_change_no_setting_of_jax():
    in_a_new_process("tests.with_tf.import_order", "tensorflow_first")


def test_sixteen_cold_threads_load_and_call_and_then_convert():
    in_a_new_process("tests.with_tf.import_order", "tensorflow_last")
