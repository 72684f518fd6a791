// Drawing the open transcript's lines, and marking places in them.

import { byId, clock, fromTemplate, setText } from "./dom.js";
import * as library from "./library.js";
import { doubtsIn, indexOf, nameOf, speakersOf, wordsOf } from "./transcripts.js";

const COLOURS = 6;
const GROUP_ROWS = 32; // the browser checks at each frame which groups are in view, so each line cannot be one

const list = byId("lines");
const rows = new Map(); // by key
const marks = new Map(); // by class: the places that should have it, and the elements that do

export const voiceOf = (speakers, speaker) => speakers.indexOf(speaker) % COLOURS;

export const rowOf = (key) => rows.get(key);

export const textOf = (key) => rows.get(key)?.querySelector(".text");

/** A place is a line's `key` and the index of a `word`, which is -1 for the whole line. */
const elementAt = ({ key, word }) => (word < 0 ? rowOf(key) : textOf(key)?.children[word]);

export function placeOf(element) {
  const word = element.closest(".word");
  return {
    key: element.closest(".line").dataset.key,
    word: word ? [...word.parentElement.children].indexOf(word) : -1,
  };
}

/** Give a class to these places, and to no others. */
export function mark(name, places) {
  const elements = new Set(places.map(elementAt).filter(Boolean));
  for (const element of marks.get(name)?.elements ?? []) {
    if (!elements.has(element)) element.classList.remove(name);
  }
  for (const element of elements) element.classList.toggle(name, true);
  marks.set(name, { places, elements });
}

export function isInView(element) {
  const { top, bottom } = element.getBoundingClientRect();
  return top >= byId("top-bar").getBoundingClientRect().bottom && bottom <= byId("dock").getBoundingClientRect().top;
}

/** Scroll to a place, unless it is in view. */
export function reveal(place) {
  const element = elementAt(place) ?? rowOf(place.key);
  if (!element) return;
  const scroll = () => isInView(element) || element.scrollIntoView({ block: "center" });
  scroll();
  requestAnimationFrame(() => requestAnimationFrame(scroll)); // the lines around it get their true heights only now
}

function drawLine(row, line) {
  const [time, , paragraph, edit] = row.children;
  const doubts = doubtsIn(line);
  setText(time, clock(line.start));
  time.setAttribute("aria-label", `Hear from ${clock(line.start)}`);
  edit.setAttribute("aria-label", `Correct the line at ${clock(line.start)}`);
  row.classList.toggle("corrected", Boolean(line.original));
  paragraph.lang = library.current.summary?.task === "translate" ? "en" : (line.language ?? "");
  paragraph.replaceChildren();
  wordsOf(line).forEach(({ word, probability }, place) => {
    const element = document.createElement(doubts.includes(place) ? "mark" : "span");
    Object.assign(element, { className: "word", textContent: word.trim() });
    if (doubts.includes(place)) element.title = `Doubtful: ${Math.round(100 * probability)}% sure`;
    if (place && /^\s/.test(word)) paragraph.append(" ");
    paragraph.append(element);
  });
}

function drawSpeakers(indices) {
  const { current: transcript } = library;
  const speakers = speakersOf(transcript);
  for (const index of speakers.length ? indices : []) {
    const { key, speaker } = transcript.lines[index] ?? {};
    if (!speaker) continue;
    const [row, voice] = [rows.get(key), String(voiceOf(speakers, speaker))];
    if (row.dataset.voice !== voice) row.dataset.voice = voice;
    setText(row.children[1], transcript.lines[index - 1]?.speaker === speaker ? "" : nameOf(transcript, speaker));
  }
}

/** Make a line's row. The lines before it have theirs. */
function addRow(line, index) {
  const row = fromTemplate("line-template");
  row.dataset.key = line.key;
  drawLine(row, line);
  const before = rows.get(library.current.lines[index - 1]?.key);
  if (before && (before.nextSibling || before.parentElement.childElementCount < GROUP_ROWS)) before.after(row);
  else
    list
      .insertBefore(document.createElement("div"), before ? before.parentElement.nextSibling : list.firstChild)
      .append(row);
  row.parentElement.style.setProperty("--rows", row.parentElement.childElementCount);
  rows.set(line.key, row);
}

library.on("open", () => {
  rows.clear();
  marks.clear();
  list.replaceChildren();
  if (!library.current) return;
  library.current.lines.forEach(addRow);
  drawSpeakers(library.current.lines.keys());
});

library.onChangeOfCurrent(({ fields, lines }) => {
  const { current: transcript } = library;
  for (const [key, line] of lines.toSorted(([one], [other]) => (one < other ? -1 : 1))) {
    if (line && rows.has(key)) drawLine(rows.get(key), line);
    else if (line) addRow(line, indexOf(transcript, key));
    else {
      rows.get(key)?.remove();
      rows.delete(key);
    }
  }
  const touched = lines.flatMap(([key]) => [indexOf(transcript, key), indexOf(transcript, key) + 1]);
  drawSpeakers(["names", "speakers", "summary"].some((name) => name in fields) ? transcript.lines.keys() : touched);
  for (const [name, { places }] of marks) mark(name, places);
});
