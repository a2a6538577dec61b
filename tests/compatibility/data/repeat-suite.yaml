name: Repeats
scenarios:
  - id: flaky
    turns:
      - user: Flaky.
        expect:
          - { type: lead_intent, intent: pricing }
          - { type: backend_state_present, path: booking }
          - { type: backend_state_present, path: invoice, severity: minor }
