"""`stapes serve`: OpenAI's audio API, its realtime WebSocket, a web page and Wyoming, over the library."""
