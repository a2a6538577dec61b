<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="Voice Agent TestOps" tests="1" failures="2" errors="0" time="90.000">
  <testsuite name="Repeats" timestamp="2027-01-07T23:15:11.155Z" tests="1" failures="2" errors="0" time="90.000" skipped="0">
    <properties>
      <property name="assertions" value="3" />
    </properties>
    <testcase classname="flaky" name="flaky / turn 1" time="90.000">
      <failure type="lead_intent_mismatch" message="the lead's intent is not pricing">major: the lead's intent is not pricing
repeat-suite.yaml:7
caller:   "Flaky."
expected: "pricing"
actual:   "other"
repeats:  flaky: passed 2 of 3 runs</failure>
      <failure type="backend_state_missing" message="the backend state lacks a path: invoice">minor: the backend state lacks a path: invoice
repeat-suite.yaml:9
caller:   "Flaky."
expected: a value at invoice
actual:   absent from {"booking": {"status": "lost"}}
repeats:  broken: passed 0 of 3 runs</failure>
    </testcase>
  </testsuite>
</testsuites>
