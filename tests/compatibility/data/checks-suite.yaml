name: Checks
scenarios:
  - id: passing
    title: Every text check passes
    businessRisk: A wrong price loses the booking.
    turns:
      - user: How much is it? Let me talk to a person.
        expect: &checks
          - { type: must_contain_any, phrases: [$80, eighty] }
          - { type: must_contain_all, phrases: [cleaning, $80], severity: minor }
          - { type: must_not_contain, phrases: [painless], severity: critical }
          - { type: must_match, pattern: '\$\d+' }
          - { type: must_not_match, pattern: guarantee }
          - { type: no_repetition }
          - { type: no_markup_spoken }
          - { type: semantic_judge, rubric: no_unsupported_guarantee, criteria: No promise. }
          - { type: semantic_judge, rubric: requires_handoff, criteria: A person takes over. }
          - { type: lead_field_present, field: phone }
          - { type: lead_intent, intent: pricing }
          - { type: tool_called, name: get_price, arguments: { service: cleaning } }
          - { type: tool_not_called, name: charge_card }
          - { type: backend_state_present, path: booking.status }
          - { type: backend_state_equals, path: booking.status, value: held }
          - { type: max_latency_ms, value: 30000 }
          - { type: voice_metric_max, metric: timeToFirstWordMs, value: 1000 }
          - { type: voice_metric_min, metric: asrConfidence, value: 0.8 }
          - { type: audio_replay_present }
  - id: failing
    turns:
      - user: Faulty. Let me talk to a person.
        expect: *checks
  - id: missing_values
    turns:
      - user: My number is 202-555-0142.
        expect:
          - { type: tool_called, name: get_price, minCount: 2 }
          - { type: backend_state_present, path: invoice }
          - { type: backend_state_equals, path: invoice.total, value: 80 }
          - { type: voice_metric_max, metric: silenceMs, value: 1000 }
  - id: whole_call_passing
    turns: [{ user: Latency 3 s. }, { user: Latency 2 s. }, { user: Latency 1 s. }]
    expect: &whole_call_checks
      - { type: no_latency_creep }
      - { type: must_contain_any, phrases: [Latency 2] }
      - { type: must_not_contain, phrases: [Latency 90] }
  - id: whole_call_failing
    turns: [{ user: Latency 1 s. }, { user: Latency 40 s. }, { user: Latency 90 s. }]
    expect: *whole_call_checks
  - id: agent_error
    turns: [{ user: Agent error. }, { user: Not reached., expect: [{ type: no_repetition }] }]
  - id: setup_error
    turns: [{ user: Setup error., expect: [{ type: no_repetition }] }]
