"""The `litert` engine, on the LiteRT interpreter."""
