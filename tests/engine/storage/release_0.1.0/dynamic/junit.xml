<?xml version="1.0" encoding="utf-8"?>
<testsuites name="difftest" time="5.5" tests="1" failures="1" errors="0" skipped="0">
  <testsuite name="compiled-dynamic:stale_size" tests="1" failures="1" errors="0" skipped="0">
    <testcase classname="compiled-dynamic:stale_size" name="aten.cos.default">
      <failure message="output[0, 0, 2] is -0.659995019, expected -0.989992497 (3 of 3 elements are wrong); off by 5.5e+06 ulps, eager by 0.046, budget 34">compiled-dynamic-stale_size-cos-value-3c4073 (value)
aten.cos.default(x)
x: float32[1, 1, 3] = [[[1.0, 2.0, 3.0]]]
after a call with [1, 1, 2]
output[0, 0, 2] is -0.659995019, expected -0.989992497 (3 of 3 elements are wrong); off by 5.5e+06 ulps, eager by 0.046, budget 34
triggers: length 3 or more; an earlier call
reproducer: findings/compiled-dynamic-stale_size-cos-value-3c4073/repro.py</failure>
    </testcase>
  </testsuite>
</testsuites>
