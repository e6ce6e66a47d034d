"""What agents remember: sessions, summaries, facts, knowledge bases and attachments."""
