// The options for the next recording, which are remembered.

import { byId } from "./dom.js";
import { recall, remember } from "./preferences.js";
import { offered } from "./server.js";

const form = byId("options");
const { elements } = form;
const remembered = recall("options") ?? {}; // only what the user has set, so the operator's defaults hold for the rest

export const languageName = (code) => offered.languages?.[code] ?? code;

/** Offer the models and languages that the server has named. */
export function offer() {
  elements.model.replaceChildren(
    ...offered.models.map(({ name }) => new Option(name, name, false, name === remembered.model)),
  );
  byId("model-choice").hidden = offered.models.length < 2;
  offerLanguages(remembered.language ?? offered.language ?? "auto");
}

function offerLanguages(wanted) {
  const model = offered.models[elements.model.selectedIndex];
  // The operator's default may be several to choose from.
  const codes = new Set([...(/[,-]/.test(offered.language) ? [offered.language] : []), ...model.languages]);
  const choices = [...codes].map((code) => new Option(code.split(",").map(languageName).join(" or "), code));
  choices.sort((one, other) => one.text.localeCompare(other.text));
  elements.language.replaceChildren(new Option(model.detects_language ? "Detect" : "Any of these", "auto"), ...choices);
  elements.language.value = codes.has(wanted) ? wanted : "auto";
  elements.translate.disabled = !model.translates;
  elements.translate.parentElement.hidden = !model.translates;
  byId("server").textContent = `Model: ${model.name}`;
}

/** Return the options as the realtime protocol takes them. */
export function choices() {
  // The server reads one entry as a typed list, with its bullets and commas.
  const keywords = [elements.terms.value.trim()].filter(Boolean);
  return { model: elements.model.value, language: elements.language.value, keywords };
}

/** Return the options as the fields of a request. A recording that was made here has one channel. */
export function requestFields(recordedHere) {
  const {
    model,
    language,
    keywords: [terms = ""],
  } = choices();
  const task = elements.translate.checked && !elements.translate.disabled ? "translate" : "transcribe";
  const dialogue = elements.speakers.value === "channels" && !recordedHere;
  const diarize = elements.speakers.value === "voices";
  const speakers = { dialogue, diarize, num_speakers: diarize ? elements.people.value : "" };
  return { model, language, task, ...speakers, word_timestamps: true, "keywords[]": terms };
}

const offerPeople = () => (byId("people-choice").hidden = elements.speakers.value !== "voices");

const propertyOf = (control) => (control.type === "checkbox" ? "checked" : "value");

form.oninput = ({ target }) => {
  remembered[target.name] = target[propertyOf(target)];
  remember("options", remembered);
  if (target === elements.model) offerLanguages(elements.language.value);
  offerPeople();
};
form.onsubmit = (event) => event.preventDefault(); // as Enter in a field would

// They change the next transcript, so they are shown if any is set.
for (const name of ["translate", "speakers", "people", "terms"].filter((one) => remembered[one])) {
  elements[name][propertyOf(elements[name])] = remembered[name];
  form.querySelector("details").open = true;
}
offerPeople();
