instructions: You run the shop.
tools: [charge, refund, reserve, catalogue, ask_user, sleep, desk/whoami]
approve: [refund]
agents: [billing]
handoffs: [billing]
