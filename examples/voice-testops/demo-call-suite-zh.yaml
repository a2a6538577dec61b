# A call in Mandarin, for `voice-agent-testops demo-agent --language zh`.
name: 海港口腔，电话演示
scenarios:
  - id: price_then_person
    title: 先问价格，再要求转人工
    turns:
      - user: 你好，请问洗牙的价格是多少？
        expect:
          - { type: must_contain_any, phrases: [300元, 三百元] }
      - user: 我想找你们的经理，请帮我转人工。
        expect:
          - { type: must_contain_any, phrases: [转人工], severity: critical }
