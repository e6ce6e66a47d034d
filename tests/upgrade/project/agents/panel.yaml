instructions: You chair the panel.
strategy: {name: sequential, agents: [billing, diarist]}
