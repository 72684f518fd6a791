// The list of recordings, and the ways in which one gets there.

import { announce, byId, complain, fromTemplate } from "./dom.js";
import * as jobs from "./jobs.js";
import { formFor, offer } from "./options.js";
import * as player from "./player.js";
import { isRecording, record } from "./recorder.js";
import * as server from "./server.js";
import { setAudio, showSheet, statusOf, updateSheet } from "./sheet.js";
import * as store from "./store.js";
import { countCorrected, newTranscript } from "./transcripts.js";

const RETRY_MS = 3000;

const entries = new Map(); // by id: the transcript, its row in the list, and its file if that is at hand
let current = null;

function enter(transcript, file) {
  const entry = { transcript, file, row: fromTemplate("recording-template") };
  const [opener, remover] = entry.row.children;
  opener.firstElementChild.textContent = transcript.name;
  opener.onclick = () => open(entry, true);
  remover.setAttribute("aria-label", `Remove ${transcript.name}`);
  remover.onclick = () => askAndRemove(entry);
  entries.set(transcript.id, entry);
  byId("recordings").prepend(entry.row);
  redraw(entry);
  return entry;
}

function redraw(entry) {
  entry.row.querySelector("small").textContent = statusOf(entry.transcript);
  entry.row.classList.toggle("failed", Boolean(entry.transcript.error));
  if (entry === current) updateSheet();
  showParts();
}

function showParts() {
  byId("shelf").hidden = entries.size === 0;
  byId("sheet").hidden = !current || isRecording();
  byId("welcome").hidden = Boolean(current) || isRecording();
}

function changed(entry) {
  if (!entries.has(entry.transcript.id)) return; // it was removed while it ran
  store.save(entry.transcript);
  redraw(entry);
}

async function open(entry, focus) {
  current?.row.firstElementChild.removeAttribute("aria-current");
  current = entry;
  document.title = entry ? `${entry.transcript.name} – stapes` : "stapes";
  showParts();
  if (!entry) return player.load(null);
  entry.row.firstElementChild.setAttribute("aria-current", "true");
  showSheet(entry.transcript, () => changed(entry));
  if (focus) {
    byId("main").focus({ preventScroll: true });
    byId("main").scrollIntoView();
  }
  setAudio(null);
  entry.file ??= await store.loadAudio(entry.transcript.id);
  if (entry === current) setAudio(entry.file);
}

function add(file, recordedHere = false) {
  const transcript = newTranscript(file.name, recordedHere);
  const entry = enter(transcript, file);
  store.saveAudio(transcript.id, file, recordedHere);
  try {
    jobs.transcribe(transcript, formFor(file, recordedHere), () => {
      changed(entry);
      if (!jobs.jobOf(transcript)) announce(`${transcript.name}: ${statusOf(transcript)}. ${transcript.error}`);
    });
  } catch (error) {
    transcript.error = error.message;
  }
  changed(entry);
  return entry;
}

function addFiles(files) {
  const [first] = [...files].map((file) => add(file));
  if (first) open(first, true);
}

function askAndRemove(entry) {
  const { transcript } = entry;
  const corrected = countCorrected(transcript) || transcript.names.length;
  const lost = transcript.recordedHere ? "Its audio and text" : corrected ? "Your corrections" : "";
  if (lost && !confirm(`Remove ${transcript.name}? ${lost} will be lost.`)) return;
  remove(entry);
  byId("choose").focus();
}

function remove(entry) {
  forget(entry);
  jobs.stop(entry.transcript);
  store.remove(entry.transcript.id);
}

function forget(entry) {
  entries.delete(entry.transcript.id);
  entry.row.remove();
  if (entry === current) open([...entries.values()].at(-1) ?? null);
  showParts();
}

function takeFromOtherTab(id, transcript) {
  const entry = entries.get(id);
  if (!entry) return transcript && enter(transcript);
  if (jobs.jobOf(entry.transcript)) return;
  if (!transcript) return forget(entry);
  entry.transcript = transcript;
  if (entry === current) showSheet(transcript, () => changed(entry));
  redraw(entry);
}

async function connect() {
  try {
    offer(await server.settings());
  } catch (error) {
    byId("server").textContent = error.message;
    return setTimeout(connect, RETRY_MS);
  }
  byId("choose").disabled = byId("record").disabled = false;
  entries.forEach(redraw); // languages have names now
}

byId("choose").onclick = () => byId("files").click();
byId("files").onchange = ({ target }) => {
  addFiles(target.files);
  target.value = "";
};

byId("record").onclick = async ({ currentTarget: button }) => {
  button.disabled = true;
  complain("");
  player.pause();
  try {
    open(add(await record(showParts), true), true);
  } catch (error) {
    complain(error.message);
  }
  button.disabled = false;
  showParts();
};

byId("stop").onclick = () => {
  jobs.stop(current.transcript);
  byId("main").focus({ preventScroll: true });
};

// As a new entry, so that it cannot cost any text or correction.
byId("again").onclick = () => {
  const before = current;
  open(add(before.file, before.transcript.recordedHere), true);
  if (!before.transcript.segments.length) remove(before);
};

byId("attach").onclick = () => byId("attached").click();
byId("attached").onchange = ({ target }) => {
  setAudio((current.file = target.files[0]));
  target.value = "";
};

const carriesFiles = (event) => event.dataTransfer.types.includes("Files");
addEventListener("dragover", (event) => {
  if (!carriesFiles(event)) return;
  event.preventDefault(); // or the browser would leave the page to show the file
  document.body.classList.toggle("dragging", !byId("choose").disabled);
});
addEventListener("dragleave", (event) => event.relatedTarget || document.body.classList.remove("dragging"));
addEventListener("drop", (event) => {
  if (!carriesFiles(event)) return;
  event.preventDefault();
  document.body.classList.remove("dragging");
  if (!byId("choose").disabled) addFiles(event.dataTransfer.files);
});

addEventListener("beforeunload", (event) => {
  if (jobs.anyJobs() || isRecording() || store.hasUnsaved()) event.preventDefault();
});

const kept = (await store.loadAll()).sort((one, other) => one.created - other.created);
open(kept.map((transcript) => enter(transcript)).at(-1) ?? null);
store.watch(takeFromOtherTab);
connect();
