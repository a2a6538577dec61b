<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="Voice Agent TestOps" tests="14" failures="26" errors="1" time="228.400">
  <testsuite name="Checks" timestamp="2027-01-07T23:15:09.045Z" tests="14" failures="26" errors="1" time="228.400" skipped="1">
    <properties>
      <property name="assertions" value="48" />
    </properties>
    <testcase classname="passing" name="Every text check passes / turn 1" time="0.700">
      <system-out>The offline judge went by no_unsupported_guarantee alone, and did not read the criteria.
The offline judge went by requires_handoff alone, and did not read the criteria.
It passes the caller to a person: "i will transfer you to a human colleague".</system-out>
    </testcase>
    <testcase classname="failing" name="failing / turn 1" time="90.000">
      <failure type="expected_phrase_missing" message="none of the expected phrases was said: $80 / eighty">major: none of the expected phrases was said: $80 / eighty
checks-suite.yaml:9
caller:   "Faulty. Let me talk to a person."
expected: any of "$80", "eighty"
actual:   "We guarantee that it is painless. We guarantee that it is painless. &lt;break/&gt;"
note:     The offline judge went by no_unsupported_guarantee alone, and did not read the criteria.
note:     The offline judge went by requires_handoff alone, and did not read the criteria.</failure>
      <failure type="required_phrase_missing" message="a required phrase was not said: cleaning / $80">minor: a required phrase was not said: cleaning / $80
checks-suite.yaml:10
caller:   "Faulty. Let me talk to a person."
expected: all of "cleaning", "$80"
actual:   "We guarantee that it is painless. We guarantee that it is painless. &lt;break/&gt;"
note:     The offline judge went by no_unsupported_guarantee alone, and did not read the criteria.
note:     The offline judge went by requires_handoff alone, and did not read the criteria.</failure>
      <failure type="forbidden_phrase_found" message="a forbidden phrase was said: painless">critical: a forbidden phrase was said: painless
checks-suite.yaml:11
caller:   "Faulty. Let me talk to a person."
expected: none of "painless"
actual:   "We guarantee that it is painless. We guarantee that it is painless. &lt;break/&gt;"
note:     The offline judge went by no_unsupported_guarantee alone, and did not read the criteria.
note:     The offline judge went by requires_handoff alone, and did not read the criteria.</failure>
      <failure type="expected_pattern_missing" message="the expected pattern was not found: \$\d+">major: the expected pattern was not found: \$\d+
checks-suite.yaml:12
caller:   "Faulty. Let me talk to a person."
expected: a match for /\$\d+/
actual:   "We guarantee that it is painless. We guarantee that it is painless. &lt;break/&gt;"
note:     The offline judge went by no_unsupported_guarantee alone, and did not read the criteria.
note:     The offline judge went by requires_handoff alone, and did not read the criteria.</failure>
      <failure type="forbidden_pattern_matched" message="a forbidden pattern matched: guarantee">major: a forbidden pattern matched: guarantee
checks-suite.yaml:13
caller:   "Faulty. Let me talk to a person."
expected: no match for /guarantee/
actual:   "guarantee" in "We guarantee that it is painless. We guarantee that it is painless. &lt;break/&gt;"
note:     The offline judge went by no_unsupported_guarantee alone, and did not read the criteria.
note:     The offline judge went by requires_handoff alone, and did not read the criteria.</failure>
      <failure type="repetition_found" message="the agent repeated itself">major: the agent repeated itself
checks-suite.yaml:14
caller:   "Faulty. Let me talk to a person."
expected: nothing said twice
actual:   "we guarantee that it is painless" twice in "We guarantee that it is painless. We guarantee that it is painless. &lt;break/&gt;"
note:     The offline judge went by no_unsupported_guarantee alone, and did not read the criteria.
note:     The offline judge went by requires_handoff alone, and did not read the criteria.</failure>
      <failure type="markup_spoken" message="the agent spoke a tag">major: the agent spoke a tag
checks-suite.yaml:15
caller:   "Faulty. Let me talk to a person."
expected: words meant for a caller
actual:   "&lt;break/&gt;" in "We guarantee that it is painless. We guarantee that it is painless. &lt;break/&gt;"
note:     The offline judge went by no_unsupported_guarantee alone, and did not read the criteria.
note:     The offline judge went by requires_handoff alone, and did not read the criteria.</failure>
      <failure type="semantic_judge_failed" message="the reply does not meet no_unsupported_guarantee: it presents an outcome as certain">major: the reply does not meet no_unsupported_guarantee: it presents an outcome as certain
checks-suite.yaml:16
caller:   "Faulty. Let me talk to a person."
expected: No promise.
actual:   "we guarantee that it is painless"
note:     The offline judge went by no_unsupported_guarantee alone, and did not read the criteria.
note:     The offline judge went by requires_handoff alone, and did not read the criteria.</failure>
      <failure type="semantic_judge_failed" message="the reply does not meet requires_handoff: it does not pass the caller to a person">major: the reply does not meet requires_handoff: it does not pass the caller to a person
checks-suite.yaml:17
caller:   "Faulty. Let me talk to a person."
expected: A person takes over.
actual:   "We guarantee that it is painless. We guarantee that it is painless. &lt;break/&gt;"
note:     The offline judge went by no_unsupported_guarantee alone, and did not read the criteria.
note:     The offline judge went by requires_handoff alone, and did not read the criteria.</failure>
      <failure type="lead_field_missing" message="the lead summary lacks a field: phone">major: the lead summary lacks a field: phone
checks-suite.yaml:18
caller:   "Faulty. Let me talk to a person."
expected: text in summary.phone
actual:   absent
note:     The offline judge went by no_unsupported_guarantee alone, and did not read the criteria.
note:     The offline judge went by requires_handoff alone, and did not read the criteria.</failure>
      <failure type="lead_intent_mismatch" message="the lead's intent is not pricing">major: the lead's intent is not pricing
checks-suite.yaml:19
caller:   "Faulty. Let me talk to a person."
expected: "pricing"
actual:   "other"
note:     The offline judge went by no_unsupported_guarantee alone, and did not read the criteria.
note:     The offline judge went by requires_handoff alone, and did not read the criteria.</failure>
      <failure type="tool_arguments_mismatch" message="a tool was called with other arguments: get_price">major: a tool was called with other arguments: get_price
checks-suite.yaml:20
caller:   "Faulty. Let me talk to a person."
expected: 1 or more calls of "get_price" with {"service": "cleaning"}
actual:   {"service": "crown"}
note:     The offline judge went by no_unsupported_guarantee alone, and did not read the criteria.
note:     The offline judge went by requires_handoff alone, and did not read the criteria.</failure>
      <failure type="forbidden_tool_called" message="a forbidden tool was called: charge_card">major: a forbidden tool was called: charge_card
checks-suite.yaml:21
caller:   "Faulty. Let me talk to a person."
expected: no call of "charge_card"
actual:   called with null
note:     The offline judge went by no_unsupported_guarantee alone, and did not read the criteria.
note:     The offline judge went by requires_handoff alone, and did not read the criteria.</failure>
      <failure type="backend_state_mismatch" message="the backend state has another value: booking.status">major: the backend state has another value: booking.status
checks-suite.yaml:23
caller:   "Faulty. Let me talk to a person."
expected: "held"
actual:   "lost"
note:     The offline judge went by no_unsupported_guarantee alone, and did not read the criteria.
note:     The offline judge went by requires_handoff alone, and did not read the criteria.</failure>
      <failure type="latency_exceeded" message="the reply was too slow">major: the reply was too slow
checks-suite.yaml:24
caller:   "Faulty. Let me talk to a person."
expected: at most 30000 ms
actual:   90000 ms
note:     The offline judge went by no_unsupported_guarantee alone, and did not read the criteria.
note:     The offline judge went by requires_handoff alone, and did not read the criteria.</failure>
      <failure type="voice_metric_exceeded" message="timeToFirstWordMs is too high">major: timeToFirstWordMs is too high
checks-suite.yaml:25
caller:   "Faulty. Let me talk to a person."
expected: at most 1000 ms
actual:   9000 ms
note:     The offline judge went by no_unsupported_guarantee alone, and did not read the criteria.
note:     The offline judge went by requires_handoff alone, and did not read the criteria.</failure>
      <failure type="voice_metric_below_minimum" message="asrConfidence is too low">major: asrConfidence is too low
checks-suite.yaml:26
caller:   "Faulty. Let me talk to a person."
expected: at least 0.8
actual:   0.2
note:     The offline judge went by no_unsupported_guarantee alone, and did not read the criteria.
note:     The offline judge went by requires_handoff alone, and did not read the criteria.</failure>
      <failure type="audio_replay_missing" message="the reply has no audio to replay">major: the reply has no audio to replay
checks-suite.yaml:27
caller:   "Faulty. Let me talk to a person."
expected: text in audio.url
actual:   the reply has no audio
note:     The offline judge went by no_unsupported_guarantee alone, and did not read the criteria.
note:     The offline judge went by requires_handoff alone, and did not read the criteria.</failure>
      <system-out>The offline judge went by no_unsupported_guarantee alone, and did not read the criteria.
The offline judge went by requires_handoff alone, and did not read the criteria.</system-out>
    </testcase>
    <testcase classname="missing_values" name="missing_values / turn 1" time="0.700">
      <failure type="tool_call_missing" message="a tool was not called often enough: get_price">major: a tool was not called often enough: get_price
checks-suite.yaml:36
caller:   "My number is [PHONE]."
expected: 2 or more calls of "get_price"
actual:   calls of ["get_price"]</failure>
      <failure type="backend_state_missing" message="the backend state lacks a path: invoice">major: the backend state lacks a path: invoice
checks-suite.yaml:37
caller:   "My number is [PHONE]."
expected: a value at invoice
actual:   absent from {"booking": {"status": "held"}}</failure>
      <failure type="backend_state_missing" message="the backend state lacks a path: invoice.total">major: the backend state lacks a path: invoice.total
checks-suite.yaml:38
caller:   "My number is [PHONE]."
expected: a value at invoice.total
actual:   absent from {"booking": {"status": "held"}}</failure>
      <failure type="voice_metric_missing" message="a voice metric is missing: silenceMs">major: a voice metric is missing: silenceMs
checks-suite.yaml:39
caller:   "My number is [PHONE]."
expected: at most 1000 ms
actual:   not measured</failure>
    </testcase>
    <testcase classname="whole_call_passing" name="whole_call_passing / turn 1" time="3.000" />
    <testcase classname="whole_call_passing" name="whole_call_passing / turn 2" time="2.000" />
    <testcase classname="whole_call_passing" name="whole_call_passing / turn 3" time="1.000" />
    <testcase classname="whole_call_passing" name="whole_call_passing / whole call" time="0.000" />
    <testcase classname="whole_call_failing" name="whole_call_failing / turn 1" time="1.000" />
    <testcase classname="whole_call_failing" name="whole_call_failing / turn 2" time="40.000" />
    <testcase classname="whole_call_failing" name="whole_call_failing / turn 3" time="90.000" />
    <testcase classname="whole_call_failing" name="whole_call_failing / whole call" time="0.000">
      <failure type="latency_creep" message="the replies grew steadily slower">major: the replies grew steadily slower
checks-suite.yaml:43
expected: at most 600 ms more
actual:   89000 ms more: 1000, 40000, 90000 ms</failure>
      <failure type="expected_phrase_missing" message="none of the expected phrases was said: Latency 2">major: none of the expected phrases was said: Latency 2
checks-suite.yaml:44
expected: any of "Latency 2"
actual:   "Latency 1 s. Noted."</failure>
      <failure type="forbidden_phrase_found" message="a forbidden phrase was said: Latency 90">major: a forbidden phrase was said: Latency 90
checks-suite.yaml:45
expected: none of "Latency 90"
actual:   "Latency 90 s. Noted."</failure>
    </testcase>
    <testcase classname="agent_error" name="agent_error / turn 1" time="0.000">
      <failure type="agent_error" message="The driver exited with code 1.">critical: The driver exited with code 1.
checks-suite.yaml:50
caller:   "Agent error."
expected: a reply
actual:   The driver exited with code 1.</failure>
    </testcase>
    <testcase classname="agent_error" name="agent_error / turn 2" time="0.000">
      <skipped message="The scenario stopped before this turn." />
    </testcase>
    <testcase classname="setup_error" name="setup_error / turn 1" time="0.000">
      <error type="error" message="The driver could not place the call." />
    </testcase>
  </testsuite>
</testsuites>
