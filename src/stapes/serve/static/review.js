// What clicks, keys and the toolbar do in the transcript.

import { cursor, cursorLine, moveTo, onCursor, playAtCursor, setCursor, spoken, stepLine, stepWord } from "./cursor.js";
import { announce, byId, onKeys, plural, setAvailable, setText } from "./dom.js";
import { closeEditor, isEditing, joinLine, nudgeLine, openEditor, splitLine } from "./editor.js";
import * as edits from "./edits.js";
import { openFind } from "./find.js";
import * as history from "./history.js";
import * as library from "./library.js";
import { placeOf, textOf } from "./lines.js";
import * as player from "./player.js";
import { doubtsIn, indexOf, speakersOf, wordsOf } from "./transcripts.js";

const BACK_S = 3;

const isAtDoubt = () => Boolean(cursorLine()) && doubtsIn(cursorLine()).includes(cursor.word);

/** `step` is 1 for the next, and -1 for the one before. The search goes round the ends. */
function goToDoubt(step) {
  const { lines } = library.current;
  const from = indexOf(library.current, cursor.key);
  closeEditor();
  for (let count = 0; count <= lines.length; count++) {
    const line = lines.at((from + step * count) % lines.length);
    const ahead = doubtsIn(line).filter((word) => count > 0 || step * (word - cursor.word) > 0);
    if (ahead.length) return moveTo(line.key, ahead.at(step > 0 ? 0 : -1));
  }
  moveTo(cursor.key, cursor.word);
  announce("No word is doubtful.");
}

function acceptWord() {
  if (!isAtDoubt()) return;
  history.edit(edits.accept(cursorLine(), cursor.word));
  goToDoubt(1);
}

function stepHistory(direction) {
  const change = history.step(direction);
  const [key] = change?.lines.find(([, line]) => line) ?? [];
  if (key && !(isEditing() && key === cursor.key)) moveTo(key, key === cursor.key ? cursor.word : -1);
  announce(change ? `${direction} is done.` : `There is nothing to ${direction}.`);
}

// A pause brings the cursor to what was heard, ready to be corrected.
function playOrPause() {
  if (player.isPlaying() && spoken) moveTo(spoken.key, spoken.word);
  player.toggle();
}

const splitAtCursor = () =>
  splitLine(
    edits.inkOf(
      wordsOf(cursorLine())
        .slice(0, Math.max(0, cursor.word))
        .map(({ word }) => word)
        .join(""),
    ),
  );

const giveLine = (number) => history.edit(edits.giveTo(cursorLine(), speakersOf(library.current)[number - 1]));

const forward = () => (textOf(cursor.key).matches(":dir(rtl)") ? -1 : 1);

const inTranscript = onKeys({
  ArrowUp: () => stepLine(-1),
  ArrowDown: () => stepLine(1),
  ArrowLeft: () => stepWord(-forward()),
  ArrowRight: () => stepWord(forward()),
  Home: () => moveTo(library.current.lines[0].key),
  End: () => moveTo(library.current.lines.at(-1).key),
  Enter: playAtCursor,
  " ": playOrPause,
  e: openEditor,
  F2: openEditor,
  n: () => goToDoubt(1),
  "Shift+n": () => goToDoubt(-1),
  a: acceptWord,
  s: splitAtCursor,
  j: joinLine,
  "[": () => nudgeLine("start", -1),
  "]": () => nudgeLine("start", 1),
  "{": () => nudgeLine("end", -1),
  "}": () => nudgeLine("end", 1),
  "?": () => byId("keys-dialog").showModal(),
  ...Object.fromEntries([..."123456789"].map((digit) => [digit, () => giveLine(Number(digit))])),
});

const anywhere = onKeys({ "Ctrl+k": player.toggle, "Ctrl+j": () => player.skip(-BACK_S), "Ctrl+f": openFind });

const outsideFields = onKeys({
  "Ctrl+z": () => stepHistory("undo"),
  "Ctrl+Shift+z": () => stepHistory("redo"),
  "Ctrl+y": () => stepHistory("redo"),
});

addEventListener("keydown", (event) => {
  if (byId("sheet").hidden || document.querySelector("dialog[open]")) return;
  if (event.target.matches(".text")) inTranscript(event);
  if (!event.target.matches("input[type=text], #options :is(input, textarea)")) outsideFields(event);
  anywhere(event);
});

byId("lines").onclick = ({ target, detail }) => {
  const part = target.closest(".word, .time, .edit");
  if (!part) return;
  const place = placeOf(part);
  if (!part.matches(".edit") || place.key !== cursor.key) setCursor(place);
  if (part.matches(".edit") || (part.matches(".word") && detail === 2)) openEditor();
  else playAtCursor();
};

function drawTools() {
  if (!library.current) return;
  const doubts = library.current.lines.reduce((sum, line) => sum + doubtsIn(line).length, 0);
  setText(byId("doubt-count"), String(doubts));
  byId("next-doubt").setAttribute("aria-label", `Next of ${plural(doubts, "doubtful word")}`);
  byId("next-doubt").hidden = byId("accept").hidden = !doubts;
  setAvailable(byId("accept"), isAtDoubt());
  for (const direction of ["undo", "redo"]) setAvailable(byId(direction), history.can(direction));
}

onCursor(drawTools); // which every change sets again
byId("next-doubt").onclick = () => goToDoubt(1);
byId("accept").onclick = acceptWord;
for (const direction of ["undo", "redo"]) byId(direction).onclick = () => stepHistory(direction);
byId("back").onclick = () => player.skip(-BACK_S);
byId("all-keys").onclick = () => byId("keys-dialog").showModal();
