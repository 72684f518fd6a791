// The transcripts that this browser keeps, and the one that is open. Every change goes through here,
// to be stored at once and shown in every tab.

import { complain } from "./notices.js";
import * as store from "./store.js";
import * as tabs from "./tabs.js";
import { apply, countsOf, snapshot } from "./transcripts.js";

export const transcripts = new Map();
export let current = null;

const listeners = { open: [], change: [], list: [] };
const loading = new Map();
const unsaved = new Map(); // by id, the names and keys that the store refused, to be tried with the next change
const uncreated = new Set(); // the ids of those that it refused outright
let writing = 0;
let wanted = null;

/**
 * "open" follows a change of `current`, and "list" one of `transcripts`.
 * "change" gives a transcript, its change, and whether that was made in another tab.
 */
export const on = (event, listener) => listeners[event].push(listener);

/** As "change", for the open transcript alone. */
export const onChangeOfCurrent = (listener) => on("change", (one, ...rest) => one === current && listener(...rest));

const emit = (event, ...values) => listeners[event].forEach((listener) => listener(...values));

export const hasUnsaved = () => writing > 0 || unsaved.size > 0;

export const kept = () => [...transcripts.values()].filter(({ removed }) => !removed);

function cannotKeep(error) {
  complain(`This browser cannot keep transcripts, so download yours before you leave. ${error?.message ?? ""}`);
}

export const ready = store.readAll().then((records) => {
  records.sort((one, other) => one.created - other.created);
  for (const record of records) transcripts.set(record.id, { ...record, lines: null });
}, cannotKeep);

export async function loadLines(transcript) {
  if (transcript.lines) return;
  const { id } = transcript;
  if (!loading.has(id))
    loading.set(
      id,
      store.readLines(id).finally(() => loading.delete(id)),
    );
  const lines = await loading.get(id);
  transcript.lines ??= lines;
}

export async function open(transcript) {
  wanted = transcript;
  try {
    if (transcript) await loadLines(transcript);
  } catch (error) {
    return void complain(`${transcript.name} cannot be read from this browser's storage. ${error?.message ?? ""}`);
  }
  if (wanted !== transcript || current === transcript) return;
  current = transcript;
  emit("open");
}

export function add(transcript) {
  transcripts.set(transcript.id, transcript);
  create(transcript);
  emit("list");
  return transcript;
}

function create(transcript) {
  const created = store.create(transcript);
  created.catch(() => uncreated.add(transcript.id));
  save(transcript, created, [], []);
}

/** Apply a change. The promise resolves once the store has taken it, or has refused. */
export function change(transcript, { fields = {}, lines = [] }) {
  if (!transcripts.has(transcript.id)) return Promise.resolve();
  apply(transcript, { fields, lines });
  if (lines.length) transcript.counts = countsOf(transcript.lines);
  const [oldNames, oldKeys] = unsaved.get(transcript.id) ?? [[], []];
  const names = [...new Set([...oldNames, ...Object.keys(fields), ...(lines.length ? ["counts"] : [])])];
  const keys = [...new Set([...oldKeys, ...lines.map(([key]) => key)])];
  unsaved.delete(transcript.id);
  if (uncreated.delete(transcript.id)) create(transcript);
  const saving = save(transcript, store.write(transcript.id, snapshot(transcript, names, keys)), names, keys);
  emit("change", transcript, { fields, lines }, false);
  return saving;
}

async function save({ id }, written, names, keys) {
  writing++;
  try {
    await written;
    tabs.tell("saved", { id, names, keys });
  } catch (error) {
    const [oldNames, oldKeys] = unsaved.get(id) ?? [[], []];
    unsaved.set(id, [
      [...oldNames, ...names],
      [...oldKeys, ...keys],
    ]);
    cannotKeep(error);
  }
  writing--;
}

/** Delete a transcript and its sound for good. */
export async function erase(transcript) {
  forget(transcript.id);
  await store.erase(transcript.id).catch(cannotKeep);
  tabs.tell("saved", { id: transcript.id, names: [], keys: [] });
}

function forget(id) {
  transcripts.delete(id);
  unsaved.delete(id);
  emit("list");
}

// The message only names what was written: if two tabs write the same thing, the store knows which was last.
tabs.hear("saved", async ({ id, names, keys }) => {
  await ready;
  await loading.get(id);
  const [record, ...lines] = await store.readParts(id, keys);
  const transcript = transcripts.get(id);
  if (!record) return forget(id);
  if (!transcript) {
    transcripts.set(id, { ...record, lines: null });
    return emit("list");
  }
  const theirs = {
    fields: snapshot(record, names, []).fields,
    lines: keys.map((key, index) => [key, lines[index] ?? null]),
  };
  apply(transcript, theirs);
  emit("change", transcript, theirs, true);
});
