// The user's place in the transcript, and the player's.

import { announce, byId } from "./dom.js";
import * as library from "./library.js";
import { isInView, mark, placeOf, reveal, rowOf, textOf } from "./lines.js";
import * as player from "./player.js";
import { indexOf, lineBeside, lineOf, wordsOf } from "./transcripts.js";

/** The place at which keys act. Its `key` is null while there is no line. */
export let cursor = { key: null, word: -1 };
/** The place of the player, once it has played or been moved. */
export let spoken = null;

const listeners = [];

export const onCursor = (listener) => listeners.push(listener);

export const cursorLine = () => (cursor.key === null ? null : lineOf(library.current, cursor.key));

// Tab stops at one line only, or it would take thousands of presses to pass the transcript.
function setTabStop(key, tabIndex) {
  for (const part of rowOf(key)?.querySelectorAll(".text, .edit") ?? []) part.tabIndex = tabIndex;
}

export function setCursor(place) {
  if (place.key !== cursor.key) setTabStop(cursor.key, -1);
  setTabStop(place.key, 0);
  cursor = place;
  mark("cursor", place.word < 0 ? [] : [place]);
  for (const listener of listeners) listener();
}

/** Put the cursor and the focus at a place, and show it. */
export function moveTo(key, word = -1) {
  if (!rowOf(key)) return;
  setCursor({ key, word: Math.min(word, textOf(key).children.length - 1) });
  textOf(key).focus({ preventScroll: true });
  reveal(cursor);
  const element = textOf(key).children[cursor.word];
  if (element) announce(`${element.textContent} ${element.title}`);
}

export const stepLine = (step) => moveTo(lineBeside(library.current, cursor, step)?.key);

export function stepWord(step) {
  if (textOf(cursor.key).children[cursor.word + step]) moveTo(cursor.key, cursor.word + step);
  else moveTo(lineBeside(library.current, cursor, step)?.key, step > 0 ? 0 : Infinity);
}

export function playAtCursor() {
  const line = cursorLine();
  player.playFrom((wordsOf(line)[cursor.word] ?? line).start);
}

function placeAt(seconds) {
  const own = cursorLine(); // of speakers who overlap, the one that was chosen
  const line =
    own?.start <= seconds && seconds < own.end ? own : library.current.lines.findLast(({ start }) => start <= seconds);
  if (!line) return null;
  const words = wordsOf(line);
  const chosen = line === own && words[cursor.word]?.start <= seconds && seconds < words[cursor.word].end;
  return { key: line.key, word: chosen ? cursor.word : words.findLastIndex(({ start }) => start <= seconds) };
}

player.follow((seconds, sought) => {
  const before = spoken;
  spoken = placeAt(seconds);
  mark("playing", spoken ? [{ ...spoken, word: -1 }] : []);
  mark("spoken", spoken?.word >= 0 ? [spoken] : []);
  if (sought) return reveal(spoken ?? { key: library.current.lines[0]?.key, word: -1 });
  // Keep up with the sound, unless the user has scrolled away or is typing.
  const row = before && spoken && before.key !== spoken.key && rowOf(before.key);
  if (row && isInView(row) && !document.activeElement.matches("textarea, input[type=text]"))
    reveal({ ...spoken, word: -1 });
});

function keepOnALine() {
  const lines = library.current?.lines ?? [];
  if (cursorLine()) return setCursor(cursor); // its row may be new
  const before = cursor.key === null ? 0 : Math.max(0, indexOf(library.current, cursor.key) - 1);
  setCursor({ key: lines[before]?.key ?? null, word: -1 });
}

library.on("open", () => {
  [cursor, spoken] = [{ key: null, word: -1 }, null];
  keepOnALine();
});
library.onChangeOfCurrent(keepOnALine);

byId("lines").addEventListener("focusin", ({ target }) => {
  const { key } = placeOf(target);
  if (key !== cursor.key) setCursor({ key, word: -1 });
});
