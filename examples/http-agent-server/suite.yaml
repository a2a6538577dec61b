name: The example bridge
scenarios:
  - id: opening_hours
    turns:
      - user: When are you open?
        expect:
          - { type: must_contain_any, phrases: [nine to five] }
          - { type: max_latency_ms, value: 2000 }
  - id: books_a_table
    turns:
      - user: I would like a table for two.
        expect:
          - { type: lead_intent, intent: booking }
      - user: Friday.
        expect:
          - { type: tool_called, name: request_table, arguments: { day: Friday } }
          - { type: backend_state_equals, path: booking.status, value: requested }
          - { type: lead_field_present, field: preferredTime }
