"""`Model.listen` over a WebSocket, in OpenAI's realtime transcription protocol and in its older beta."""

from stapes.serve.realtime.session import realtime_routes

__all__ = ["realtime_routes"]
