"""Device selection: which engine runs a model, and on which CPU or GPU.

`placement.place_model` is the way in, and hands over to `cpu_placement` or `gpu_placement`. The latter
goes through the `candidates`, skips those that are not `installed`, and has `probe` try each of the rest.
"""
