name: Gate
scenarios:
  - id: unchanged
    turns: [{ user: Faulty., expect: [{ type: must_not_contain, phrases: [painless, guarantee] }] }]
  - id: resolved
    turns: [{ user: Faulty., expect: [{ type: lead_intent, intent: pricing }] }]
  - id: regressed
    turns: [{ user: Hello., expect: [{ type: tool_not_called, name: charge_card, severity: minor }] }]
  - id: removed
    turns: [{ user: Faulty., expect: [{ type: audio_replay_present }] }]
