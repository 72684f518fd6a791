// The options for the next recording, and what the server offers.

import { byId } from "./dom.js";

const { elements } = byId("options");
let offered = { languages: {} };

export const languageName = (code) => offered.languages[code] ?? code;

export function offer(settings) {
  offered = settings;
  elements.model.replaceChildren(...settings.models.map(({ name }) => new Option(name)));
  byId("model-choice").hidden = settings.models.length < 2;
  elements.model.onchange = () => offerLanguages(elements.language.value);
  offerLanguages(settings.language ?? "auto");
}

function offerLanguages(wanted) {
  const model = offered.models[elements.model.selectedIndex];
  // The operator's default may be several to choose from.
  const codes = new Set([...(/[,-]/.test(wanted) ? [wanted] : []), ...model.languages]);
  const choices = [...codes].map((code) => new Option(code.split(",").map(languageName).join(" or "), code));
  choices.sort((one, other) => one.text.localeCompare(other.text));
  elements.language.replaceChildren(new Option("Detect", "auto"), ...choices);
  elements.language.value = codes.has(wanted) ? wanted : "auto";
  byId("server").textContent = `Model: ${model.name}`;
}

/** Return the options as the realtime protocol takes them. */
export function choices() {
  // The server reads one entry as a typed list, with its bullets and commas.
  const keywords = [elements.terms.value.trim()].filter(Boolean);
  return { model: elements.model.value, language: elements.language.value, keywords };
}

/** Throws if the server would refuse the file for its size, which spares the upload. */
export function formFor(file, recordedHere) {
  if (file.size > offered.max_upload_bytes) {
    throw new Error(`The file is larger than this server's limit of ${offered.max_upload_bytes / 1e6} MB.`);
  }
  const { model, language, keywords } = choices();
  const task = elements.translate.checked ? "translate" : "transcribe";
  const dialogue = elements.dialogue.checked && !recordedHere;
  const form = new FormData();
  for (const field of Object.entries({ model, language, task, dialogue, word_timestamps: true })) form.append(...field);
  for (const term of keywords) form.append("keywords[]", term);
  form.append("file", file);
  return form;
}
