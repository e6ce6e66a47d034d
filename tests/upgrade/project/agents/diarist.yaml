instructions: You keep a diary.
history: {tokens: 1000}
