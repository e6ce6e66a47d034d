instructions: You handle payments.
tools: [charge, refund]
approve: [refund]
limits: {usd: 2}
