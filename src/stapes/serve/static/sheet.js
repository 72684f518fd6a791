// The open transcript: its heading, its speakers and its downloads, around the lines.

import { announce, byId, clock, download, plural } from "./dom.js";
import { jobOf } from "./jobs.js";
import { addNewLines, goToNextDoubt, redrawSpeakers, showLines, voiceOf } from "./lines.js";
import { languageName } from "./options.js";
import * as player from "./player.js";
import * as server from "./server.js";
import { asResult, countCorrected, doubtsIn, durationOf, nameOf, rename, speakersOf } from "./transcripts.js";

const STAGES = { waiting: "Waiting", upload: "Uploading", progress: "Transcribing" };

let transcript = null;
let onChange = null;
let audio = null;
let drawnSpeakers = "";
let trouble = "";

/** A few words on where a transcript stands. */
export function statusOf(one) {
  const job = jobOf(one);
  if (job) return STAGES[job.stage] + (job.share ? ` ${Math.floor(100 * job.share)}%` : "…");
  if (!one.summary) return one.error ? "Failed" : "Stopped before the end";
  const corrected = countCorrected(one) && `${plural(countCorrected(one), "line")} corrected`;
  const language = one.segments.length ? languageName(one.summary.language) : "No speech was heard";
  return [clock(durationOf(one)), language, corrected].filter(Boolean).join(" · ");
}

/** `changed` is called after each correction. */
export function showSheet(shown, changed) {
  [transcript, onChange, drawnSpeakers, trouble] = [shown, changed, "", ""];
  showLines(transcript, changed);
  updateSheet();
}

export function setAudio(file) {
  audio = file;
  player.load(file);
  updateSheet();
}

export function updateSheet() {
  const job = jobOf(transcript);
  const doubts = transcript.segments.reduce((sum, _, index) => sum + doubtsIn(transcript, index).length, 0);
  const texts = {
    title: transcript.name,
    facts: statusOf(transcript),
    failure: trouble || transcript.error,
    warnings: transcript.warnings.join("\n"),
    "next-doubt": `Next of ${plural(doubts, "doubtful word")}`,
  };
  for (const [id, text] of Object.entries(texts)) byId(id).textContent = text;
  const shown = { stop: job, progress: job, again: !job && audio, "next-doubt": doubts };
  for (const [id, visible] of Object.entries(shown)) byId(id).hidden = !visible;
  for (const button of byId("tools").querySelectorAll("button")) {
    button.disabled = button.value === "audio" ? !audio : !transcript.segments.length;
  }
  byId("downloads").querySelector("[value=audio]").hidden = !transcript.recordedHere;
  if (job?.share) byId("progress").value = job.share;
  else byId("progress").removeAttribute("value");
  addNewLines();
  drawSpeakers();
}

function drawSpeakers() {
  const speakers = speakersOf(transcript);
  if (drawnSpeakers === JSON.stringify(speakers)) return;
  drawnSpeakers = JSON.stringify(speakers);
  const inputs = speakers.map((speaker) => {
    const input = Object.assign(document.createElement("input"), { type: "text", dir: "auto", maxLength: 100 });
    Object.assign(input, { value: nameOf(transcript, speaker), placeholder: speaker });
    input.setAttribute("aria-label", `Name of ${speaker}`);
    input.dataset.voice = voiceOf(speakers, speaker);
    input.oninput = () => {
      rename(transcript, speaker, input.value);
      redrawSpeakers();
      onChange();
    };
    return input;
  });
  byId("speakers").replaceChildren(...inputs);
  redrawSpeakers();
}

async function attempt(what, work) {
  trouble = await work().then(() => "", (error) => `${what} failed. ${error.message}`);
  announce(trouble || `${what} is done.`);
  updateSheet();
}

byId("downloads").onclick = ({ target: { value: format } }) => {
  const stem = transcript.name.replace(/(?<=.)\.[^.]*$/, "");
  if (format === "audio") download(audio, transcript.name);
  else if (format) attempt("The download", async () => {
    download(await server.render(asResult(transcript), format), `${stem}.${format}`);
  });
};

byId("copy").hidden = !navigator.clipboard; // a browser offers it only to HTTPS and to this machine
byId("copy").onclick = () => attempt("Copying", async () => {
  // Given as a promise, since Safari lets a page write only during the click itself.
  const text = server.render(asResult(transcript), "txt").then((blob) => blob.slice(0, blob.size, "text/plain"));
  await navigator.clipboard.write([new ClipboardItem({ "text/plain": text })]);
  byId("copy").textContent = "Copied";
  setTimeout(() => (byId("copy").textContent = "Copy text"), 1500);
});

byId("next-doubt").onclick = goToNextDoubt;
