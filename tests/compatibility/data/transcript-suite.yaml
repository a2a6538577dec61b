name: Transcript
scenarios:
  - id: replay
    greeting:
      expect:
        - { type: must_contain_any, phrases: [thank you for calling] }
        - { type: must_contain_any, phrases: [recorded] }
    turns:
      - user: My name is Dana Example. How much is a cleaning?
        expect:
          - { type: lead_intent, intent: pricing }
          - { type: max_latency_ms, value: 1000 }
      - user: Please call me back on 202-555-0142 today.
        expect:
          - { type: lead_field_present, field: phone }
    expect:
      - { type: must_not_contain, phrases: [guarantee] }
