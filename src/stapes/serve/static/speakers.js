// Naming the speakers, and merging two.

import { byId } from "./dom.js";
import * as edits from "./edits.js";
import { edit } from "./history.js";
import * as library from "./library.js";
import { voiceOf } from "./lines.js";
import { nameOf, speakersOf } from "./transcripts.js";

const dialog = byId("merge-dialog");
const { from, into } = dialog.querySelector("form").elements;
let drawn = "";

function newInput(speaker, speakers) {
  const input = Object.assign(document.createElement("input"), {
    type: "text",
    dir: "auto",
    maxLength: 100,
    placeholder: speaker,
  });
  input.setAttribute("aria-label", `Name of ${speaker}`);
  input.dataset.voice = voiceOf(speakers, speaker);
  input.oninput = () => edit(edits.rename(library.current, speaker, input.value), input);
  return input;
}

function draw(keepsTyping) {
  const speakers = library.current ? speakersOf(library.current) : [];
  if (drawn !== JSON.stringify(speakers))
    byId("names").replaceChildren(...speakers.map((one) => newInput(one, speakers)));
  drawn = JSON.stringify(speakers);
  speakers.forEach((speaker, index) => {
    const input = byId("names").children[index];
    if (!keepsTyping || input !== document.activeElement) input.value = nameOf(library.current, speaker);
  });
  byId("speakers").hidden = !speakers.length;
  byId("merge").hidden = speakers.length < 2;
}

byId("merge").onclick = () => {
  const speakers = speakersOf(library.current);
  for (const select of [from, into])
    select.replaceChildren(...speakers.map((one) => new Option(nameOf(library.current, one), one)));
  from.value = speakers.at(-1);
  into.setCustomValidity("");
  dialog.showModal();
};
dialog.onchange = () => into.setCustomValidity(from.value === into.value ? "Choose two different speakers." : "");
dialog.onsubmit = (event) => {
  event.preventDefault();
  dialog.close();
  edit(edits.merge(library.current, from.value, into.value));
  byId("names").firstElementChild.focus();
};

library.on("open", () => draw(false));
library.onChangeOfCurrent((_, fromOtherTab) => draw(!fromOtherTab));
