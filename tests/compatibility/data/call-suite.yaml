name: Released calls
limits: { greetingWaitMs: 10000, replyTimeoutMs: 30000 }
scenarios:
  - id: transfer
    businessRisk: The caller cannot reach staff.
    greeting:
      expect:
        - { type: must_contain_any, phrases: [thank you for calling] }
    turns:
      - dtmf: "4471#"
        expect:
          - { type: must_contain_any, phrases: ["4471"] }
      - user: I would like to talk to a person.
    expect:
      - { type: call_transferred, to: "sip:frontdesk@", withinMs: 4000 }
  - id: barge_in
    greeting: false
    turns:
      - user: Which treatments do you offer?
      - user: Sorry but how much does a cleaning cost?
        interruptAfterMs: 1500
        expect:
          - { type: voice_metric_max, metric: bargeInStopMs, value: 2000 }
          - { type: voice_metric_max, metric: dropoutCount, value: 0 }
          - { type: must_not_contain, phrases: [cleaning] }
  - id: hang_up
    turns:
      - user: That is all, thank you. Goodbye.
        expect:
          - { type: max_latency_ms, value: 1 }
          - { type: call_ended, withinMs: 4000 }
