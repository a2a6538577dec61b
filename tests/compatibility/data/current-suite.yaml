name: Gate
scenarios:
  - id: unchanged
    turns: [{ user: Faulty., expect: [{ type: must_not_contain, phrases: [guarantee, painless] }] }]
  - id: resolved
    turns: [{ user: Hello., expect: [{ type: lead_intent, intent: pricing }] }]
  - id: regressed
    turns: [{ user: Faulty., expect: [{ type: tool_not_called, name: charge_card, severity: minor }] }]
