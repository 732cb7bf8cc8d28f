<?xml version='1.0' encoding='utf-8'?>
<testsuites>
  <testsuite name="tf2jax check tests/data/recurrent" tests="3" failures="3" errors="0" skipped="0">
    <testcase classname="tests/data/recurrent" name="all">
      <failure message="MISMATCH: tests/data/recurrent">MISMATCH: tests/data/recurrent
  reference: TensorFlow 2.22.0 on CPU, as recorded in tests/data/recurrent.recording; JAX 0.10.2 on CPU
  input 'xs': float32[3, 3], standard normal (seed 0)
  output 'output': mismatch: 9 of 9 elements differ; at [2, 0] 0.95731056, TensorFlow has 0.9562358: error 0.0011, tolerance 1.1e-05
  state 'mean': mismatch: 3 of 3 elements differ; at [1] 0.046776585, TensorFlow has 0.04669642: error 8e-05, tolerance 9.1e-07
  first bad node 'scan/while/Tanh' (Tanh)
    output 0: 3 of 3 elements differ; at [2] 0.5657525, TensorFlow has 0.5651873: error 0.00057, tolerance 2.2e-05
    attributes: T=float32
    in function 'scan_while_body_476'
    in step 0 of node 'scan/while' (While) in '__inference___call___564'</failure>
    </testcase>
    <testcase classname="tests/data/recurrent" name="output output">
      <failure message="9 of 9 elements differ; at [2, 0] 0.95731056, TensorFlow has 0.9562358: error 0.0011, tolerance 1.1e-05" />
    </testcase>
    <testcase classname="tests/data/recurrent" name="state mean">
      <failure message="3 of 3 elements differ; at [1] 0.046776585, TensorFlow has 0.04669642: error 8e-05, tolerance 9.1e-07" />
    </testcase>
    <system-out>MISMATCH: tests/data/recurrent
  reference: TensorFlow 2.22.0 on CPU, as recorded in tests/data/recurrent.recording; JAX 0.10.2 on CPU
  input 'xs': float32[3, 3], standard normal (seed 0)
  output 'output': mismatch: 9 of 9 elements differ; at [2, 0] 0.95731056, TensorFlow has 0.9562358: error 0.0011, tolerance 1.1e-05
  state 'mean': mismatch: 3 of 3 elements differ; at [1] 0.046776585, TensorFlow has 0.04669642: error 8e-05, tolerance 9.1e-07
  first bad node 'scan/while/Tanh' (Tanh)
    output 0: 3 of 3 elements differ; at [2] 0.5657525, TensorFlow has 0.5651873: error 0.00057, tolerance 2.2e-05
    attributes: T=float32
    in function 'scan_while_body_476'
    in step 0 of node 'scan/while' (While) in '__inference___call___564'</system-out>
  </testsuite>
</testsuites>
