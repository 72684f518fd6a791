"""What `listen`, `dictate` and `record` share: their flags, their captions, and ending on Ctrl-C."""
