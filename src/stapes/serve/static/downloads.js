// Saving the open transcript in each of the server's formats.

import { byId, download, fromTemplate, setText, stemOf } from "./dom.js";
import * as library from "./library.js";
import { asResult, SPARE_WRITERS } from "./results.js";
import * as server from "./server.js";
import { fileOf } from "./sounds.js";
import { speakersOf } from "./transcripts.js";

const PURPOSES = {
  txt: "Plain text",
  docx: "Word document",
  md: "Markdown",
  html: "Web page",
  srt: "Subtitles",
  vtt: "Web subtitles",
  ass: "Styled subtitles",
  tsv: "Spreadsheet",
  json: "Every word's time",
  rttm: "Who spoke when",
};

const dialog = byId("download-dialog");

async function written(transcript, format) {
  const result = asResult(transcript);
  try {
    return await server.render(result, format, stemOf(transcript.name));
  } catch (error) {
    if (format in SPARE_WRITERS) return new Blob([SPARE_WRITERS[format](result)]);
    throw new Error(`${error.message} TXT and JSON can still be saved, and the JSON can be opened here later.`);
  }
}

async function attempt(what, work, done) {
  setText(byId("download-problem"), "");
  setText(byId("download-news"), "Working…");
  try {
    await work(library.current);
    setText(byId("download-news"), done);
  } catch (error) {
    setText(byId("download-news"), "");
    setText(byId("download-problem"), `${what} failed. ${error.message}`);
    if (!dialog.open) dialog.showModal();
    byId("download-problem").scrollIntoView({ block: "nearest" });
  }
}

function newButton(format) {
  const button = fromTemplate("format-template");
  button.firstElementChild.textContent = format.toUpperCase();
  button.lastElementChild.textContent = PURPOSES[format] ?? "";
  const name = `${stemOf(library.current.name)}.${format}`;
  button.onclick = () =>
    attempt("The download", async (one) => download(await written(one, format), name), `Downloaded ${name}.`);
  button.disabled = !library.current.lines.length;
  return button;
}

byId("download").onclick = () => {
  const offered = server.offered.formats ?? Object.keys(SPARE_WRITERS);
  const formats = offered.filter((format) => format !== "rttm" || speakersOf(library.current).length);
  const inOrder = new Set([...Object.keys(PURPOSES).filter((format) => formats.includes(format)), ...formats]);
  byId("formats").replaceChildren(...[...inOrder].map(newButton));
  byId("save-audio").hidden = !library.current.recordedHere;
  byId("copy").hidden = !navigator.clipboard; // a browser offers it only to HTTPS and to this machine
  for (const id of ["download-news", "download-problem"]) setText(byId(id), "");
  dialog.showModal();
};

byId("save-audio").onclick = () =>
  attempt(
    "The download",
    async (transcript) => {
      const file = await fileOf(transcript);
      if (!file) throw new Error("This browser did not keep the recording.");
      download(file, transcript.name);
    },
    "Downloaded the recording.",
  );

byId("copy").onclick = () =>
  attempt("Copying", (one) => navigator.clipboard.writeText(SPARE_WRITERS.txt(asResult(one))), "Copied.");
