"""Running a batch on a Ray cluster: the driver hands out recordings, and workers transcribe them."""
