prompt: {name: guide, variables: {shop: Acme}, reveal: [context.plan]}
tools: [refund]
approve: [refund]
memory: true
knowledge: [handbook, manuals]
