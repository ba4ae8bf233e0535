<?xml version="1.0" encoding="utf-8"?>
<testsuites name="difftest" time="1.5" tests="2" failures="1" errors="0" skipped="0">
  <testsuite name="kernels.py:KERNELS" tests="2" failures="1" errors="0" skipped="0">
    <testcase classname="kernels.py:KERNELS" name="aten.floor.default">
      <failure message="output[0] is 2, expected 1 (512 of 512 elements are wrong)">KERNELS-floor-value-2e66f9 (value)
aten.floor.default(x)
x: float32[512] = [1.0, 2.0, 3.0, 4.0, 5.0, 6.0, ...]
output[0] is 2, expected 1 (512 of 512 elements are wrong)
triggers: length 23 or more; elements 512 or more
reproducer: findings/KERNELS-floor-value-2e66f9/repro.py</failure>
    </testcase>
    <testcase classname="kernels.py:KERNELS" name="aten.neg.default" />
  </testsuite>
</testsuites>
