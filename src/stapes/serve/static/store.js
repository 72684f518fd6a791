// The browser's own database. Each line is a record, so a keystroke writes little, and tabs do not overwrite each other.
//
//   transcripts   by id: all of a transcript but its lines
//   lines         by [id, the line's key]
//   audio         by id: the file that was transcribed
//   playback      by id: the server's copy of its sound
//   blocks        by [id, number]: the samples of a recording that has not been finished

import { complain } from "./notices.js";
import { upgrade } from "./upgrade.js";

const VERSION = 2; // a browser refuses to open a database that is newer than this

const database = new Promise((resolve, reject) => {
  const opening = indexedDB.open("stapes", VERSION);
  let waiting = null;
  opening.onupgradeneeded = ({ oldVersion }) => upgrade(opening.transaction, oldVersion);
  opening.onblocked = () =>
    (waiting = complain("An older version of this page is open in another tab. Close it to go on."));
  opening.onerror = () => reject(opening.error);
  opening.onsuccess = ({ target: { result } }) => {
    waiting?.remove();
    result.onversionchange = () => {
      result.close();
      complain("A newer version of this page was opened in another tab. Reload this one to go on.");
    };
    resolve(result);
  };
});

/** Run `act` on the stores in one transaction. Once that is committed, give what its requests found. */
async function transact(mode, names, act) {
  const transaction = (await database).transaction(names, mode);
  const requests = act(...names.map((name) => transaction.objectStore(name)));
  return new Promise((resolve, reject) => {
    transaction.oncomplete = () =>
      resolve(Array.isArray(requests) ? requests.map((one) => one.result) : requests?.result);
    transaction.onabort = () => reject(transaction.error);
  });
}

/** As `transact`, unless another tab has deleted the transcript. `act` gets its record first. */
function amend(id, names, act) {
  return transact("readwrite", ["transcripts", ...names], (transcripts, ...stores) => {
    transcripts.get(id).onsuccess = ({ target: { result } }) => result && act(result, transcripts, ...stores);
  });
}

const allOf = (id) => IDBKeyRange.bound([id], [id, []]); // an array sorts after every other key

export const readAll = () => transact("readonly", ["transcripts"], (store) => store.getAll());

export const readLines = (id) => transact("readonly", ["lines"], (store) => store.getAll(allOf(id)));

/** Return a transcript's record, followed by the lines with these keys. */
export const readParts = (id, keys) =>
  transact("readonly", ["transcripts", "lines"], (transcripts, lines) => [
    transcripts.get(id),
    ...keys.map((key) => lines.get([id, key])),
  ]);

export const create = ({ lines, ...record }) =>
  transact("readwrite", ["transcripts", "lines"], (transcripts, store) => {
    transcripts.put(record);
    for (const line of lines) store.put(line, [record.id, line.key]);
  });

export const write = (id, { fields, lines }) =>
  amend(id, ["lines"], (record, transcripts, store) => {
    transcripts.put({ ...record, ...fields });
    for (const [key, line] of lines) {
      if (line) store.put(line, [id, key]);
      else store.delete([id, key]);
    }
  });

export const erase = (id) =>
  transact(
    "readwrite",
    ["transcripts", "audio", "playback", "lines", "blocks"],
    (transcripts, audio, playback, ...parts) => {
      for (const store of [transcripts, audio, playback]) store.delete(id);
      for (const store of parts) store.delete(allOf(id));
    },
  );

export const readFile = (id) => transact("readonly", ["audio"], (store) => store.get(id));

export const writeFile = (id, file) =>
  amend(id, ["audio", "blocks"], (_, __, audio, blocks) => {
    audio.put(file, id);
    blocks.delete(allOf(id));
  });

export const readPlayback = (id) => transact("readonly", ["playback"], (store) => store.get(id));

/** With null, the copy is deleted. */
export const writePlayback = (id, copy) =>
  amend(id, ["playback"], (_, __, store) => (copy ? store.put(copy, id) : store.delete(id)));

export const readBlocks = (id) => transact("readonly", ["blocks"], (store) => store.getAll(allOf(id)));

export const writeBlock = (id, number, block) =>
  amend(id, ["blocks"], (_, __, store) => store.put(block, [id, number]));
