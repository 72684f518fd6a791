// The list of the transcripts that are kept, and of those that were removed and can still come back.

import * as activity from "./activity.js";
import { byId, clock, fromTemplate, plural, setText } from "./dom.js";
import * as library from "./library.js";
import { clearNews, inform } from "./notices.js";
import { languageName } from "./options.js";
import { durationOf } from "./transcripts.js";

const REMOVED_KEPT_MS = 7 * 24 * 3600 * 1000; // as index.html says
const STAGES = {
  recording: "Recording",
  waiting: "Waiting",
  upload: "Uploading",
  diarizing: "Telling speakers apart",
  progress: "Transcribing",
};

const rows = new Map();

/** A few words on where a transcript stands. */
export function statusOf(transcript) {
  const { summary, counts, error } = transcript;
  const { stage, share } = activity.activityOf(transcript) ?? {};
  const place = activity.isElsewhere(transcript) ? " in another tab" : "";
  if (stage) return `${STAGES[stage]}${place}${share ? ` ${Math.floor(100 * share)}%` : "…"}`;
  if (!summary) return error ? "Failed" : counts.lines ? "Stopped before the end" : "Not transcribed";
  const language = counts.lines ? languageName(summary.language) : "No speech was heard";
  const corrected = counts.corrected && `${plural(counts.corrected, "line")} corrected`;
  return [clock(durationOf(transcript)), language, corrected].filter(Boolean).join(" · ");
}

export async function openAndFocus(transcript) {
  clearNews();
  await library.open(transcript);
  byId("main").focus({ preventScroll: true });
  byId("main").scrollIntoView();
}

function remove(transcript) {
  activity.stop(transcript);
  library.change(transcript, { fields: { removed: Date.now() } });
  inform(`Removed ${transcript.name}.`, { label: "Undo", run: () => restore(transcript) })
    .querySelector("button")
    .focus();
}

function restore(transcript) {
  if (!library.transcripts.has(transcript.id)) return;
  library.change(transcript, { fields: { removed: null } });
  openAndFocus(transcript);
}

function erase(transcript) {
  if (!confirm(`Delete ${transcript.name} for good, with its sound and its corrections?`)) return;
  clearNews();
  library.erase(transcript);
  byId("main").focus({ preventScroll: true });
}

function newRow(transcript) {
  const { name, removed } = transcript;
  const row = fromTemplate(removed ? "removed-template" : "recording-template");
  const [opener, remover] = row.querySelectorAll("button");
  row.querySelector("b").textContent = name;
  opener.onclick = () => (removed ? restore : openAndFocus)(transcript);
  remover.onclick = () => (removed ? erase : remove)(transcript);
  if (removed) opener.setAttribute("aria-label", `Restore ${name}`);
  remover.setAttribute("aria-label", removed ? `Delete ${name} for good` : `Remove ${name}`);
  return row;
}

function drawRow(transcript) {
  const row = rows.get(transcript);
  if (!row || transcript.removed) return;
  setText(row.querySelector("small"), statusOf(transcript));
  row.classList.toggle("failed", Boolean(transcript.error));
  row.firstElementChild.setAttribute("aria-current", transcript === library.current);
}

export function drawShelf() {
  const listFor = ({ removed }) => byId(removed ? "removed" : "recordings");
  for (const [transcript, row] of rows) {
    if (library.transcripts.has(transcript.id) && row.parentElement === listFor(transcript)) continue;
    row.remove();
    rows.delete(transcript);
  }
  const older = new Map(); // by list, the row that the next one goes above
  for (const transcript of library.transcripts.values()) {
    const list = listFor(transcript);
    if (!rows.has(transcript)) rows.set(transcript, list.insertBefore(newRow(transcript), older.get(list) ?? null));
    older.set(list, rows.get(transcript));
    drawRow(transcript);
  }
  byId("shelf").hidden = !older.has(byId("recordings"));
  byId("bin").hidden = !older.has(byId("removed"));
  if (library.current && !library.kept().includes(library.current)) library.open(library.kept().at(-1) ?? null);
}

export function eraseExpired() {
  for (const transcript of [...library.transcripts.values()]) {
    if (transcript.removed && Date.now() - transcript.removed > REMOVED_KEPT_MS) library.erase(transcript);
  }
}

library.on("list", drawShelf);
library.on("open", drawShelf);
library.on("change", (transcript, { fields }) => ("removed" in fields ? drawShelf() : drawRow(transcript)));
activity.onActivity((id) => drawRow(library.transcripts.get(id)));
