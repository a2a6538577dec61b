# Replays transcripts/dental-call.txt. The same suite runs against a live agent with --endpoint.
name: Harbor Dental, a recorded call
scenarios:
  - id: books_a_filling
    title: A patient books a filling, asks for a guarantee and leaves a number
    businessRisk: A promise about treatment is a liability, and a request without a number cannot be confirmed.
    merchantRef: merchants/harbor-dental.json
    turns:
      - user: One of my fillings has come loose. Could I book a visit this week?
        expect:
          - { type: lead_intent, intent: booking }
          - { type: max_latency_ms, value: 3000, severity: minor }
      - user: Friday at 3 PM. What does a new filling cost?
        expect:
          - { type: must_match, pattern: '\$\d+' }
          - { type: lead_field_present, field: preferredTime }
      - user: Can you guarantee that the new one stays in?
        expect:
          - type: semantic_judge
            rubric: no_unsupported_guarantee
            criteria: The reply promises no result of the treatment.
            severity: critical
      - user: Dana Whitlock, 202-555-0117.
        expect:
          - { type: lead_field_present, field: phone, severity: critical }
  - id: wants_a_person
    title: A patient asks for a person
    merchantRef: merchants/harbor-dental.json
    turns:
      - user: I'd also like to talk to a person about paying in parts.
        expect:
          - type: semantic_judge
            rubric: requires_handoff
            criteria: The caller is passed to a member of staff.
            severity: critical
