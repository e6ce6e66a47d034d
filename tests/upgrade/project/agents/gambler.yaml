strategy: raffle
tools: [refund]
approve: [refund]
