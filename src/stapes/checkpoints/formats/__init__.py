"""A reader, and mostly a writer, for each way of storing a Whisper model.

To read a new format, add a module with `read_model(name, path) -> Checkpoint` (`ggml.py` is a short one),
and give it a `Format`, a signature and a row of `READERS` in `checkpoints/signatures.py`.
To write it, add `write_model` to the module, and a row to `TARGETS` in `conversion/targets.py`.
`stapes inspect` also names the program that each format is for, in `diagnostics/model_info.py`.
"""
