// Transcripts and their audio in the browser's own database, so that a reload or a crash loses nothing.

import { complain } from "./dom.js";

const VERSION = 1; // a browser refuses to open a database that is newer than this
const SAVE_AFTER_MS = 300;
const LARGEST_KEPT_BYTES = 500e6;

const otherTabs = new BroadcastChannel("stapes");
const timers = new Map();
const unsaved = new Set();

const database = new Promise((resolve, reject) => {
  const opening = indexedDB.open("stapes", VERSION);
  opening.onupgradeneeded = () => {
    opening.result.createObjectStore("transcripts", { keyPath: "id" });
    opening.result.createObjectStore("audio");
  };
  opening.onsuccess = () => resolve(opening.result);
  opening.onerror = () => reject(opening.error);
});

async function inStore(name, mode, act) {
  const transaction = (await database).transaction(name, mode);
  const request = act(transaction.objectStore(name));
  return new Promise((resolve, reject) => {
    transaction.oncomplete = () => resolve(request.result);
    transaction.onabort = () => reject(transaction.error);
  });
}

function cannotKeep(error) {
  complain(`This browser cannot keep transcripts, so download yours before you leave. ${error?.message ?? ""}`);
}

export const hasUnsaved = () => unsaved.size > 0;

export async function loadAll() {
  return (await inStore("transcripts", "readonly", (store) => store.getAll()).catch(cannotKeep)) ?? [];
}

export function save(transcript) {
  const { id } = transcript;
  unsaved.add(id);
  if (timers.has(id)) return;
  const write = () => {
    timers.delete(id);
    inStore("transcripts", "readwrite", (store) => store.put(transcript)).then(() => {
      if (!timers.has(id)) unsaved.delete(id);
      otherTabs.postMessage(id);
    }, cannotKeep);
  };
  timers.set(id, setTimeout(write, SAVE_AFTER_MS));
}

export async function remove(id) {
  clearTimeout(timers.get(id));
  timers.delete(id);
  unsaved.delete(id);
  for (const name of ["transcripts", "audio"]) {
    await inStore(name, "readwrite", (store) => store.delete(id)).catch(cannotKeep);
  }
  otherTabs.postMessage(id);
}

/** A large file is on the user's disk anyway; one that was recorded here exists nowhere else. */
export function saveAudio(id, file, recordedHere) {
  if (!recordedHere && file.size > LARGEST_KEPT_BYTES) return;
  inStore("audio", "readwrite", (store) => store.put(file, id)).catch(() => {
    if (recordedHere) complain("This browser cannot keep the recording, so download its audio before you leave.");
  });
}

export const loadAudio = (id) => inStore("audio", "readonly", (store) => store.get(id)).catch(() => undefined);

/** Listen for what other tabs save or remove, so that this one never writes an older text over theirs. */
export function watch(onChange) {
  otherTabs.onmessage = async ({ data: id }) => {
    const transcript = await inStore("transcripts", "readonly", (store) => store.get(id));
    if (!unsaved.has(id)) onChange(id, transcript);
  };
}
