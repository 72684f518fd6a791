// The user's edits of the open transcript, with undo and redo.

import * as library from "./library.js";
import { snapshot } from "./transcripts.js";

const histories = new WeakMap();

function historyOf(transcript) {
  if (!histories.has(transcript)) histories.set(transcript, { undo: [], redo: [] });
  return histories.get(transcript);
}

const inverseOf = ({ fields = {}, lines = [] }) =>
  snapshot(
    library.current,
    Object.keys(fields),
    lines.map(([key]) => key),
  );

let askedToPersist = false;

/** Make a change, if it is not null. Those in a row with one `run`, such as keystrokes, are undone together. */
export function edit(change, run = null) {
  if (!change) return;
  const { undo, redo } = historyOf(library.current);
  const inverse = inverseOf(change);
  const earlier = run && !redo.length && undo.at(-1)?.run === run ? undo.pop() : { fields: {}, lines: [] };
  undo.push({
    fields: { ...inverse.fields, ...earlier.fields },
    lines: [...new Map([...inverse.lines, ...earlier.lines])],
    run,
  });
  redo.length = 0;
  library.change(library.current, change);
  if (!askedToPersist) navigator.storage?.persist(); // or a browser that is short of room may drop the corrections
  askedToPersist = true;
}

/** `direction` is "undo" or "redo". */
export const can = (direction) => Boolean(library.current) && historyOf(library.current)[direction].length > 0;

/** Return the change that was made, if there was one to make. */
export function step(direction) {
  if (!can(direction)) return null;
  const history = historyOf(library.current);
  const change = history[direction].pop();
  history[direction === "undo" ? "redo" : "undo"].push(inverseOf(change));
  library.change(library.current, change);
  return change;
}

// Undoing an edit of what another tab has changed since would undo that tab's work too.
library.on("change", (transcript, { fields, lines }, fromOtherTab) => {
  if (!fromOtherTab) return;
  const keys = new Set(lines.map(([key]) => key));
  const collides = (one) =>
    Object.keys(one.fields).some((name) => name in fields) || one.lines.some(([key]) => keys.has(key));
  for (const steps of Object.values(historyOf(transcript))) steps.splice(0, steps.findLastIndex(collides) + 1);
});
