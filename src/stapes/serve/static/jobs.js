// The transcriptions that are waiting or under way in this tab.

import * as activity from "./activity.js";
import { announce } from "./dom.js";
import * as library from "./library.js";
import { complain } from "./notices.js";
import * as server from "./server.js";
import * as sounds from "./sounds.js";
import { keyAt } from "./transcripts.js";

const AT_ONCE = 3; // they share the model's batches, and leave the browser connections for other things

const waiting = [];
let running = 0;

/** Fill a transcript that has no lines. `fields` are the options of the request. */
export function transcribe(transcript, fields) {
  const job = { transcript, fields, control: new AbortController(), count: 0 };
  activity.begin(transcript, "waiting", () => {
    job.control.abort();
    if (waiting.includes(job)) activity.end(waiting.splice(waiting.indexOf(job), 1)[0].transcript);
  });
  waiting.push(job);
  startWaiting();
}

function startWaiting() {
  while (running < AT_ONCE && waiting.length) run(waiting.shift());
}

async function run(job) {
  const {
    transcript,
    fields,
    control: { signal },
  } = job;
  let error = "";
  running++;
  try {
    await sounds.sendFile(transcript, (file) => server.transcribe(file, fields, signal, (events) => take(job, events)));
    if (!transcript.summary) error = transcript.error || "The server stopped before the end.";
  } catch ({ message }) {
    if (!signal.aborted) error = message;
  }
  await library.change(transcript, { fields: { error } }); // other tabs must have the text before they hear of the end
  activity.end(transcript);
  running--;
  startWaiting();
  if (error && transcript !== library.current) complain(`${transcript.name} failed. ${error}`);
  if (!transcript.summary) return;
  announce(`${transcript.name} is transcribed.`);
  if (transcript.lines.length) sounds.playbackOf(transcript).catch(() => {}); // the player asks again, and says why it failed
}

function take(job, events) {
  const [fields, lines] = [{}, []];
  for (const event of events) {
    if (event.type === "segment") lines.push(asLine(event.segment, job.count++));
    else if (event.type === "done") Object.assign(fields, { summary: event.summary, warnings: event.warnings });
    else if (event.type === "error") fields.error = event.error.message;
    else if (event.type === "upload" && event.done === event.total) activity.advance(job.transcript, "progress", null);
    else activity.advance(job.transcript, event.type, event.total ? event.done / event.total : null);
  }
  if (lines.length || Object.keys(fields).length) library.change(job.transcript, { fields, lines });
}

/** Return a segment as a pair for a change. */
export const asLine = (segment, index) => [keyAt(index), { ...segment, key: keyAt(index), words: segment.words ?? [] }];
