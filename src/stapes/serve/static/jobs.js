// The transcriptions that are waiting or under way.

import * as server from "./server.js";

const AT_ONCE = 3; // they share the model's batches, and leave the browser connections for other things

const jobs = new Map();

/** Return a job's `stage` ("waiting", "upload" or "progress") and the `share` of that which is done, if it is known. */
export const jobOf = (transcript) => jobs.get(transcript.id);

export const anyJobs = () => jobs.size > 0;

/** Fill a transcript, and call `onChange` at each step. At the last one, it has no job any more. */
export function transcribe(transcript, form, onChange) {
  jobs.set(transcript.id, { transcript, form, onChange, stage: "waiting", share: null, control: null });
  startWaiting();
}

export function stop(transcript) {
  const job = jobOf(transcript);
  if (job?.control) job.control.abort();
  else if (job) end(job);
}

function startWaiting() {
  for (const job of [...jobs.values()].slice(0, AT_ONCE)) {
    if (!job.control) run(job);
  }
}

async function run(job) {
  const { transcript } = job;
  job.control = new AbortController();
  try {
    await server.transcribe(job.form, job.control.signal, (event) => take(job, event));
    if (!transcript.summary) transcript.error ||= "The server stopped before the end.";
  } catch (error) {
    if (!job.control.signal.aborted) transcript.error = error.message;
  }
  end(job);
}

function take(job, event) {
  const { transcript } = job;
  if (event.type === "segment") transcript.segments.push({ ...event.segment, words: event.segment.words ?? [] });
  else if (event.type === "done") Object.assign(transcript, { summary: event.summary, warnings: event.warnings });
  else if (event.type === "error") transcript.error = event.error.message;
  else if (event.type === "upload" && event.done === event.total) Object.assign(job, { stage: "progress", share: null });
  else Object.assign(job, { stage: event.type, share: event.total ? event.done / event.total : null });
  job.onChange();
}

function end(job) {
  jobs.delete(job.transcript.id);
  job.onChange();
  startWaiting();
}
