"""Batch jobs: many recordings to many transcripts, safely and with resume.

A `BatchRequest` becomes a `BatchPlan` (`plan`), which `run_batch` carries out (`run`) on an executor: one
model (`local`), or a cluster. `library` is all of that in one call. Nothing here prints: a run tells its
`BatchReporter`.
"""
