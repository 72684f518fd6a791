// The transcript's lines: drawing them, playing them, and moving through them by keyboard.

import { announce, byId, clock, fromTemplate } from "./dom.js";
import { closeEditor, openEditor } from "./editor.js";
import * as player from "./player.js";
import { doubtsIn, isCorrected, nameOf, speakersOf } from "./transcripts.js";

const COLOURS = 6;

const list = byId("lines");
let transcript = null;
let onCorrected = null;
let cursor = { line: 0, word: -1 };
const marked = new Map(); // by class, the one element that has it

export const voiceOf = (speakers, speaker) => speakers.indexOf(speaker) % COLOURS;

export function showLines(shown, onChange) {
  closeEditor();
  [transcript, onCorrected, cursor] = [shown, onChange, { line: 0, word: -1 }];
  list.replaceChildren();
  addNewLines();
}

export function addNewLines() {
  const speakers = speakersOf(transcript);
  for (let index = list.children.length; index < transcript.segments.length; index++) {
    const line = fromTemplate("line-template");
    line.dataset.index = index;
    list.append(line);
    drawLine(line, index, speakers);
    if (index === 0) setTabStop(0);
  }
}

export function redrawSpeakers() {
  const speakers = speakersOf(transcript);
  [...list.children].forEach((line, index) => drawSpeaker(line, index, speakers));
}

export function goToNextDoubt() {
  const count = transcript.segments.length;
  for (let step = 0; step <= count; step++) {
    const line = (cursor.line + step) % count;
    const word = doubtsIn(transcript, line).find((place) => step > 0 || place > cursor.word);
    if (word !== undefined) return moveTo(line, word);
  }
  announce("No word is doubtful.");
}

function drawLine(line, index, speakers) {
  const { start, words, language, text } = transcript.segments[index];
  const [time, , paragraph, edit] = line.children;
  const doubts = doubtsIn(transcript, index);
  time.textContent = clock(start);
  time.setAttribute("aria-label", `Hear from ${clock(start)}`);
  edit.setAttribute("aria-label", `Correct the line at ${clock(start)}`);
  line.classList.toggle("corrected", isCorrected(transcript, index));
  paragraph.lang = language ?? "";
  paragraph.replaceChildren(...(words.length || !text ? [] : [text]));
  words.forEach(({ word, probability }, place) => {
    const element = document.createElement(doubts.includes(place) ? "mark" : "span");
    Object.assign(element, { className: "word", textContent: word.trim() });
    if (doubts.includes(place)) element.title = `Doubtful: ${Math.round(100 * probability)}% sure`;
    paragraph.append(place && word.startsWith(" ") ? " " : "", element);
  });
  drawSpeaker(line, index, speakers);
}

function drawSpeaker(line, index, speakers) {
  const { speaker } = transcript.segments[index];
  if (speaker === null) return;
  const continues = transcript.segments[index - 1]?.speaker === speaker;
  line.dataset.voice = voiceOf(speakers, speaker);
  line.querySelector(".speaker").textContent = continues ? "" : nameOf(transcript, speaker);
}

const textAt = (line) => list.children[line]?.querySelector(".text");

function mark(name, element) {
  if (marked.get(name) === element) return;
  marked.get(name)?.classList.remove(name);
  element?.classList.add(name);
  marked.set(name, element);
}

// Tab stops at one line only, or it would take thousands of presses to pass the transcript.
function setTabStop(line) {
  for (const [index, tabIndex] of [[cursor.line, -1], [line, 0]]) {
    for (const part of list.children[index].querySelectorAll(".text, .edit")) part.tabIndex = tabIndex;
  }
}

function setCursor(line, word) {
  setTabStop(line);
  cursor = { line, word };
  mark("cursor", textAt(line).children[word]);
}

function moveTo(line, word = -1) {
  if (!textAt(line)) return;
  closeEditor();
  setCursor(line, word);
  textAt(line).focus();
  const element = textAt(line).children[word];
  if (element) announce(`${element.textContent} ${element.title}`);
}

function stepWord(step) {
  const { line, word } = cursor;
  if (textAt(line).children[word + step]) moveTo(line, word + step);
  else if (textAt(line + step)) moveTo(line + step, step > 0 ? 0 : textAt(line + step).children.length - 1);
}

function playLine() {
  const segment = transcript.segments[cursor.line];
  player.playFrom((segment.words[cursor.word] ?? segment).start);
}

function edit() {
  const { line, word } = cursor;
  player.pause();
  openEditor(list.children[line], transcript, line, word, onCorrected, (refocus) => {
    drawLine(list.children[line], line, speakersOf(transcript));
    if (textAt(line + 1)) drawSpeaker(list.children[line + 1], line + 1, speakersOf(transcript));
    if (refocus) moveTo(line, word);
  });
}

const KEYS = {
  ArrowUp: () => moveTo(cursor.line - 1),
  ArrowDown: () => moveTo(cursor.line + 1),
  ArrowLeft: () => stepWord(textAt(cursor.line).matches(":dir(rtl)") ? 1 : -1),
  ArrowRight: () => stepWord(textAt(cursor.line).matches(":dir(rtl)") ? -1 : 1),
  Home: () => moveTo(0),
  End: () => moveTo(list.children.length - 1),
  Enter: playLine,
  " ": player.toggle,
  e: edit,
  F2: edit,
  n: goToNextDoubt,
};

list.onkeydown = (event) => {
  const act = KEYS[event.key.length === 1 ? event.key.toLowerCase() : event.key];
  if (act && event.target.matches(".text") && !(event.ctrlKey || event.metaKey || event.altKey)) {
    event.preventDefault();
    act();
  }
};

list.addEventListener("focusin", ({ target }) => {
  const line = Number(target.closest(".line").dataset.index);
  if (line !== cursor.line) setCursor(line, -1);
});

list.onclick = ({ target, detail }) => {
  const part = target.closest(".word, .time, .edit");
  if (!part) return;
  const line = Number(part.closest(".line").dataset.index);
  const stays = part.matches(".edit") && line === cursor.line;
  setCursor(line, stays ? cursor.word : [...textAt(line).children].indexOf(part));
  if (part.matches(".edit") || (part.matches(".word") && detail === 2)) edit();
  else playLine();
};

player.follow((seconds) => {
  const index = seconds === null ? -1 : transcript.segments.findLastIndex(({ start }) => start <= seconds);
  const [before, line] = [marked.get("playing"), list.children[index]];
  // Keep up with the sound, unless the user has scrolled away or is typing.
  if (line && before && line !== before && !list.querySelector(".editor")) {
    const { top, bottom } = before.getBoundingClientRect();
    if (bottom > 0 && top < innerHeight) line.scrollIntoView({ block: "nearest" });
  }
  mark("playing", line);
  mark("spoken", textAt(index)?.children[transcript.segments[index].words.findLastIndex(({ start }) => start <= seconds)]);
});
