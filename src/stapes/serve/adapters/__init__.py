"""Other Whisper servers' protocols. Each puts its fields into OpenAI's, and shapes the answer."""
