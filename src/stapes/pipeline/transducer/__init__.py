"""The window decoder of a transducer, such as Parakeet, whose tokens come with their times."""
