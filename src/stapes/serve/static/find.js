// Find and replace. What is typed is only ever text, never a pattern.

import { cursor, moveTo, setCursor } from "./cursor.js";
import { byId, onKeys, plural, setAvailable, setText } from "./dom.js";
import { closeEditor } from "./editor.js";
import { inkOf, withText } from "./edits.js";
import { edit } from "./history.js";
import * as library from "./library.js";
import { mark, reveal } from "./lines.js";
import { UNSPACED } from "./retime.js";
import { lineOf, wordsOf } from "./transcripts.js";

const MARKED_AROUND = 60; // matches on each side of the present one; marking thousands would slow typing
const LETTER = `(?![${UNSPACED}])[\\p{L}\\p{N}\\p{M}]`;

const form = byId("find");
const { wanted, replacement, matchCase, wholeWords } = form.elements;
let matches = []; // each a line's `key`, and a `start` and an `end` in its text
let present = 0;

function pattern() {
  const text = wanted.value
    .replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&")
    .replace(/\s+/g, "\\s+")
    .replace(/['’]/g, "['’]");
  return new RegExp(wholeWords.checked ? `(?<!${LETTER})${text}(?!${LETTER})` : text, matchCase.checked ? "gu" : "giu");
}

/** Search again, and make the first match from this place on the present one. */
function search({ key, start }) {
  const expression = !form.hidden && wanted.value.trim() && pattern();
  matches = (expression ? library.current.lines : []).flatMap((line) =>
    [...line.text.matchAll(expression)].map(({ index, 0: found }) => ({
      key: line.key,
      start: index,
      end: index + found.length,
    })),
  );
  present = Math.max(
    0,
    matches.findIndex((match) => match.key > key || (match.key === key && match.start >= start)),
  );
  draw();
}

function placesOf({ key, start, end }) {
  const line = lineOf(library.current, key);
  const [from, to] = [start, end].map((offset) => inkOf(line.text.slice(0, offset)));
  let ink = 0;
  return wordsOf(line).flatMap((one, word) => (ink < to && (ink += inkOf(one.word)) > from ? [{ key, word }] : []));
}

function draw() {
  mark("match", matches.slice(Math.max(0, present - MARKED_AROUND), present + MARKED_AROUND).flatMap(placesOf));
  mark("found", matches.length ? placesOf(matches[present]) : []);
  setText(byId("found"), matches.length ? `${present + 1} of ${matches.length}` : wanted.value.trim() && "Not found");
  for (const button of form.querySelectorAll("button:not([name=close])")) setAvailable(button, matches.length > 0);
}

function show() {
  if (!matches.length) return;
  closeEditor();
  setCursor(placesOf(matches[present])[0]);
  reveal(cursor);
}

function step(count) {
  if (!matches.length) return;
  present = (present + count + matches.length) % matches.length;
  draw();
  show();
}

function replace(chosen) {
  const texts = new Map();
  for (const { key, start, end } of chosen.toReversed()) {
    const text = texts.get(key) ?? lineOf(library.current, key).text;
    texts.set(key, text.slice(0, start) + replacement.value + text.slice(end));
  }
  edit({ lines: [...texts].map(([key, text]) => [key, withText(lineOf(library.current, key), text)]) });
}

function replaceOne() {
  const match = matches[present];
  if (!match) return;
  replace([match]);
  search({ key: match.key, start: match.start + replacement.value.length }); // past it, as it may hold what is sought
  show();
}

function replaceAll() {
  const count = matches.length;
  if (!count) return;
  replace(matches);
  setText(byId("found"), `${plural(count, "place")} replaced`);
}

function setOpen(open) {
  form.hidden = !open;
  byId("open-find").setAttribute("aria-expanded", open);
  search({ key: cursor.key, start: 0 });
}

export function openFind() {
  if (form.hidden) setOpen(true);
  wanted.focus({ preventScroll: true });
  wanted.select();
}

function closeFind() {
  setOpen(false);
  byId("open-find").focus({ preventScroll: true });
  closeEditor();
  moveTo(cursor.key, cursor.word);
}

form.oninput = ({ target }) => {
  if (target === replacement) return;
  search(matches[present] ?? { key: cursor.key, start: 0 });
  show();
};
form.onkeydown = onKeys({ Escape: closeFind });
wanted.onkeydown = onKeys({ Enter: () => step(1), "Shift+Enter": () => step(-1) });
replacement.onkeydown = onKeys({ Enter: replaceOne });
const actions = { previous: () => step(-1), next: () => step(1), one: replaceOne, all: replaceAll, close: closeFind };
for (const [name, action] of Object.entries(actions)) form.elements[name].onclick = action;
byId("open-find").onclick = () => (form.hidden ? openFind() : closeFind());

library.on("open", () => setOpen(false));
library.onChangeOfCurrent(
  ({ lines }) => !form.hidden && lines.length && search(matches[present] ?? { key: cursor.key, start: 0 }),
);
