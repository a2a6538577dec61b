<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="Voice Agent TestOps" tests="4" failures="1" errors="0" time="0.000">
  <testsuite name="Transcript" timestamp="2027-01-07T23:15:10.619Z" tests="4" failures="1" errors="0" time="0.000" skipped="0">
    <properties>
      <property name="assertions" value="5" />
    </properties>
    <testcase classname="replay" name="replay / greeting" time="0.000">
      <failure type="expected_phrase_missing" message="none of the expected phrases was said: recorded">major: none of the expected phrases was said: recorded
transcript-suite.yaml:7
expected: any of "recorded"
actual:   "Thank you for calling [NAME] Dental."</failure>
    </testcase>
    <testcase classname="replay" name="replay / turn 1" time="0.000">
      <system-out>skipped: transcript-suite.yaml:12: the transcript has no times for this reply</system-out>
    </testcase>
    <testcase classname="replay" name="replay / turn 2" time="0.000" />
    <testcase classname="replay" name="replay / whole call" time="0.000" />
  </testsuite>
</testsuites>
