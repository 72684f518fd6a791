// The ways in which a transcript comes to be: from a file, a folder, a saved transcript, or a recording made here.

import { byId, onChosen } from "./dom.js";
import { droppedFiles, isNamedAfter, paired } from "./folders.js";
import { asLine, transcribe } from "./jobs.js";
import * as library from "./library.js";
import { clearProblem, complain } from "./notices.js";
import { requestFields } from "./options.js";
import * as player from "./player.js";
import { record } from "./recorder.js";
import * as server from "./server.js";
import { openAndFocus } from "./shelf.js";
import * as sounds from "./sounds.js";
import { newTranscript } from "./transcripts.js";

function create(name, file, fields = {}) {
  const transcript = library.add({ ...newTranscript(name), ...fields });
  if (file) sounds.setFile(transcript, file);
  return transcript;
}

function start(transcript) {
  const fields = requestFields(transcript.recordedHere);
  if (fields.dialogue !== transcript.dialogue) sounds.dropPlayback(transcript);
  library.change(transcript, { fields: { dialogue: fields.dialogue, summary: null, warnings: [], error: "" } });
  transcribe(transcript, fields);
  return transcript;
}

async function openSaved(saved, recording) {
  const beside = library.current && isNamedAfter(saved.name, library.current.name) ? library.current : null;
  const { segments, summary, warnings } = await server.read(saved);
  const file = recording ?? (beside && (await sounds.fileOf(beside)));
  const dialogue = summary.made_with ? Boolean(summary.made_with.options?.dialogue) : summary.speakers.length > 0;
  const transcript = create(file?.name ?? saved.name, file, { dialogue });
  library.change(transcript, { fields: { summary, warnings }, lines: segments.map(asLine) });
  return transcript;
}

async function take(found) {
  const pairs = paired(found, server.offered.media_suffixes);
  const [added, problems] = [[], pairs.length ? [] : ["That folder holds no recordings."]];
  for (const { recording, saved } of pairs) {
    const opened =
      saved &&
      (await openSaved(saved, recording).catch(({ message }) => {
        problems.push(message.startsWith(saved.name) ? message : `${saved.name} cannot be opened. ${message}`);
      }));
    // A JSON file beside a recording may be about something else, as those of yt-dlp are.
    if (opened || recording) added.push(opened ?? start(create(recording.name, recording)));
  }
  if (problems.length) complain(problems.join("\n"));
  else clearProblem();
  if (added.length) openAndFocus(added[0]);
}

const takeChosen = (files) => take(files.map((file) => ({ file, path: file.webkitRelativePath })));
onChosen(byId("choose"), byId("files"), takeChosen);
onChosen(byId("choose-folder"), byId("folder"), takeChosen);

byId("record").onclick = async ({ currentTarget: button }) => {
  button.disabled = true;
  clearProblem();
  player.pause();
  try {
    const transcript = await record();
    if (library.kept().includes(transcript)) openAndFocus(start(transcript));
  } catch (error) {
    complain(error.message);
  }
  button.disabled = false;
};

// If there is any text, as a new transcript, so that it cannot cost a correction.
byId("again").onclick = async () => {
  const before = library.current;
  const file = await sounds.fileOf(before);
  if (!file) return complain(`${before.name} was moved, changed or deleted. Add it again.`);
  openAndFocus(start(before.lines.length ? create(before.name, file, { recordedHere: before.recordedHere }) : before));
};

const carriesFiles = (event) => event.dataTransfer.types.includes("Files");
addEventListener("dragover", (event) => {
  if (!carriesFiles(event)) return;
  event.preventDefault(); // or the browser would leave the page to show the file
  document.body.classList.add("dragging");
});
addEventListener("dragleave", (event) => event.relatedTarget || document.body.classList.remove("dragging"));
addEventListener("drop", (event) => {
  if (!carriesFiles(event)) return;
  event.preventDefault();
  document.body.classList.remove("dragging");
  if (byId("choose").disabled) complain("The server is not ready for files yet.");
  else droppedFiles(event.dataTransfer).then(take, ({ message }) => complain(message));
});
