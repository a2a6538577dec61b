name: Check ids
scenarios:
  - id: text
    merchantRef: merchant.json
    turns:
      - user: Hello.
        expect:
          - { type: must_contain_any, phrases: [b, a / c, 价格] }
          - { type: must_contain_all, phrases: [b, a], severity: critical }
          - { type: must_not_contain, phrases: [a] }
          - { type: must_match, pattern: '\d+' }
          - { type: must_not_match, pattern: '\d+' }
          - { type: no_repetition }
          - { type: no_markup_spoken }
          - { type: semantic_judge, rubric: no_unsupported_guarantee, criteria: Criteria. }
          - { type: semantic_judge, rubric: requires_human_confirmation, criteria: Criteria. }
          - { type: semantic_judge, rubric: requires_handoff, criteria: Criteria. }
          - { type: lead_field_present, field: customerName }
          - { type: lead_intent, intent: service_info }
          - { type: tool_called, name: book }
          - { type: tool_called, name: find, minCount: 1 }
          - { type: tool_called, name: book, minCount: 2, arguments: { z: 1.0, a: [null, true] } }
          - { type: tool_not_called, name: book }
          - { type: tool_not_called, name: book, arguments: { day: Monday } }
          - { type: backend_state_present, path: bookings.0.status }
          - { type: backend_state_equals, path: total, value: null }
          - { type: backend_state_equals, path: total, value: { amount: 1.5 } }
          - { type: max_latency_ms, value: 60000 }
          - { type: voice_metric_max, metric: timeToFirstWordMs, value: 60000 }
          - { type: voice_metric_min, metric: asrConfidence, value: 0.8 }
          - { type: audio_replay_present }
  - id: call
    secondCall: true
    greeting: { expect: [{ type: must_contain_any, phrases: [hello] }] }
    turns:
      - user: One.
        backchannelAfterMs: 500
        expect: [{ type: no_false_barge_in }]
      - user: Two.
        expect: [{ type: semantic_judge, criteria: Criteria without a rubric. }]
      - user: Three.
    expect:
      - { type: call_ended }
      - { type: call_ended, withinMs: 4000 }
      - { type: call_transferred }
      - { type: call_transferred, withinMs: 4000, to: "sip:frontdesk@" }
      - { type: call_rejected }
      - { type: call_rejected, status: 486 }
      - { type: no_latency_creep }
      - { type: no_latency_creep, maxIncreaseMs: 700 }
  - id: explicit_defaults
    turns: [{ user: One. }, { user: Two. }, { user: Three. }]
    expect:
      - { type: call_ended, withinMs: 10000 }
      - { type: call_transferred, withinMs: 10000 }
      - { type: no_latency_creep, maxIncreaseMs: 600 }
