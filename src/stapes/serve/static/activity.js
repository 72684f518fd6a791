// What is being done for each transcript, in this tab or another.
// Tabs ask each other, as browsers withhold Web Locks from a server that is reached over plain HTTP.

import * as tabs from "./tabs.js";

const ASK_EVERY_MS = 2000;
const MOST_UNANSWERED = 4; // then the tab has crashed

const here = new Map();
const elsewhere = new Map();
const listeners = [];

/** Return the `stage` (one of `STAGES` in shelf.js) and its `share` that is done, if known. */
export const activityOf = ({ id }) => here.get(id) ?? elsewhere.get(id);

export const isElsewhere = ({ id }) => elsewhere.has(id);

export const isBusy = () => here.size > 0;

export const onActivity = (listener) => listeners.push(listener);

export function begin({ id }, stage, stop) {
  here.set(id, { stage, share: null, stop });
  report(id);
}

export function advance({ id }, stage, share) {
  Object.assign(here.get(id), { stage, share });
  report(id);
}

export function end({ id }) {
  here.delete(id);
  report(id);
}

export function stop({ id }) {
  if (here.has(id)) here.get(id).stop();
  else if (elsewhere.has(id)) tabs.tell("stop", id);
}

function report(id) {
  const { stage, share } = here.get(id) ?? {};
  tabs.tell("activity", { id, stage, share });
  for (const listener of listeners) listener(id);
}

function take({ id, stage, share }) {
  if (stage) elsewhere.set(id, { stage, share, unanswered: 0 });
  else elsewhere.delete(id);
  for (const listener of listeners) listener(id);
}

tabs.hear("activity", take);
tabs.hear("stop", (id) => here.get(id)?.stop());
tabs.hear("ask", () => [...here.keys()].forEach(report));
tabs.tell("ask");

setInterval(() => {
  for (const [id, activity] of elsewhere) {
    if (++activity.unanswered > MOST_UNANSWERED) take({ id });
  }
  if (elsewhere.size) tabs.tell("ask");
}, ASK_EVERY_MS);

addEventListener("pagehide", () => here.forEach((_, id) => tabs.tell("activity", { id })));
