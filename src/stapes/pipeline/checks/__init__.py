"""The checks on a transcript, each with a module and a switch."""
