// Correcting one line. Every keystroke is taken at once, so only Escape can discard anything.

import { cursor, cursorLine, moveTo, onCursor } from "./cursor.js";
import { announce, fineClock, fromTemplate, keyName, onKeys } from "./dom.js";
import * as edits from "./edits.js";
import { edit } from "./history.js";
import * as library from "./library.js";
import { rowOf } from "./lines.js";
import { inform } from "./notices.js";
import * as player from "./player.js";
import { lineBeside, lineOf, nameOf, speakersOf, wordsOf } from "./transcripts.js";

const NUDGE_S = 0.1;
const EDGE_HEARD_S = 1;

const form = fromTemplate("editor-template");
const { text, speaker, ...controls } = Object.fromEntries([...form.elements].map((element) => [element.name, element]));

// Typing is always applied to `base`, so that a word that is deleted and typed again keeps its time.
let base = null;
let typed = null; // the line that the last keystroke made
let run = null;

export const isEditing = () => base !== null;

/** Open the line at the cursor, with the cursor's word selected. */
export function openEditor() {
  const line = cursorLine();
  closeEditor();
  player.pause();
  rowOf(line.key).append(form);
  rowOf(line.key).classList.add("editing");
  takeUp(line);
  text.focus({ preventScroll: true });
  form.scrollIntoView({ block: "nearest" });
  const words = wordsOf(line).map(({ word }) => word);
  const end = (cursor.word < 0 ? line.text : words.slice(0, cursor.word + 1).join("")).trim().length;
  text.setSelectionRange(end - (words[cursor.word]?.trim().length ?? 0), end);
}

export function closeEditor() {
  base = typed = null;
  form.parentElement?.classList.remove("editing");
  form.remove();
}

function finish() {
  closeEditor();
  moveTo(cursor.key, cursor.word);
}

function takeUp(line) {
  [base, typed, run] = [line, line, {}];
  if (edits.tidy(text.value) !== edits.tidy(line.text) || document.activeElement !== text)
    text.value = line.text.trim();
  text.lang = rowOf(line.key).querySelector(".text").lang;
  drawControls(line);
}

function drawControls(line) {
  const { current: transcript } = library;
  const speakers = speakersOf(transcript);
  speaker.replaceChildren(
    ...speakers.map((one) => new Option(nameOf(transcript, one), one)),
    new Option("New speaker", ""),
  );
  speaker.value = line.speaker;
  speaker.hidden = !speakers.length;
  controls.start.value = fineClock(line.start);
  controls.end.value = fineClock(line.end);
  controls.restore.hidden = !line.original;
  controls.join.hidden = !lineBeside(transcript, line, 1);
}

/** Divide the cursor's line after so many characters, spaces aside, and go to its second half. */
export function splitLine(ink) {
  const [line, editing] = [cursorLine(), isEditing()];
  const change = edits.split(library.current, line, ink);
  if (!change) return void inform("To split a line, go to the word that should begin the new one.");
  edit(change);
  closeEditor();
  moveTo(change.lines[1][0], editing ? -1 : 0);
  if (!editing) return;
  openEditor();
  text.setSelectionRange(0, 0);
}

export function joinLine() {
  edit(edits.join(library.current, cursorLine()));
  if (isEditing()) text.focus();
}

/** `direction` is 1 for later and -1 for earlier. The edge is then played. */
export function nudgeLine(edge, direction) {
  edit(edits.nudge(library.current, cursorLine(), edge, direction * NUDGE_S), `nudging the ${edge} of ${cursor.key}`);
  const { start, end } = cursorLine();
  announce(`${edge} at ${fineClock(cursorLine()[edge])}`);
  if (edge === "start") player.playFrom(start, Math.min(end, start + EDGE_HEARD_S));
  else player.playFrom(Math.max(start, end - EDGE_HEARD_S), end);
}

function takeText() {
  const change = edits.correct(base, text.value);
  [[, typed]] = change.lines;
  edit(change, run);
  controls.restore.hidden = !typed.original;
}

function discard() {
  if (typed !== base) edit(edits.correct(base, base.text));
  finish();
}

const splitAtCaret = () => splitLine(edits.inkOf(text.value.slice(0, text.selectionStart)));

text.oninput = takeText;
text.onkeydown = (event) => {
  // What was typed here is undone by the browser, a little at a time.
  if (typed !== base && /^Ctrl\+(Shift\+)?[zy]$/.test(keyName(event))) event.stopPropagation();
  onKeys({ Enter: finish, "Shift+Enter": splitAtCaret })(event);
};
form.onkeydown = onKeys({ Escape: discard });
form.onsubmit = (event) => {
  event.preventDefault();
  finish();
};
speaker.onchange = () =>
  edit(speaker.value ? edits.giveTo(typed, speaker.value) : edits.giveToNewSpeaker(library.current, typed));
controls.hear.onclick = () => player.playFrom(typed.start, typed.end);
controls.split.onclick = splitAtCaret;
controls.join.onclick = joinLine;
controls.restore.onclick = () => {
  text.focus();
  edit(edits.restore(typed));
};
for (const button of form.querySelectorAll("[data-edge]")) {
  button.onclick = () => nudgeLine(button.dataset.edge, Number(button.value));
}

library.on("open", closeEditor);
library.onChangeOfCurrent(({ fields }) => {
  if (!isEditing()) return;
  const line = lineOf(library.current, base.key);
  if (!line) finish();
  else if (line !== typed)
    takeUp(line); // by a button, an undo or another tab
  else if ("names" in fields || "speakers" in fields) drawControls(line);
});
onCursor(() => isEditing() && cursor.key !== base.key && closeEditor());
