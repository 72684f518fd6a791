// Bringing the database from each earlier version to the present one. The browser does all of it or none.

import { countsOf, keyAt, newTranscript } from "./transcripts.js";

export function upgrade(transaction, version) {
  const { db } = transaction;
  if (version < 1) {
    db.createObjectStore("transcripts", { keyPath: "id" });
    db.createObjectStore("audio");
  }
  if (version < 2) {
    for (const name of ["lines", "playback", "blocks"]) db.createObjectStore(name);
    transaction.objectStore("transcripts").openCursor().onsuccess = ({ target: { result: cursor } }) => {
      if (!cursor) return;
      const { lines, ...record } = fromVersion1(cursor.value);
      for (const line of lines) transaction.objectStore("lines").put(line, [record.id, line.key]);
      cursor.update(record);
      cursor.continue();
    };
  }
}

// Version 1 held the segments in the record, and the model's text of the corrected ones by their index.
function fromVersion1({ segments, originals, ...record }) {
  const lines = segments.map((segment, index) => ({ ...segment, key: keyAt(index), original: originals[index] }));
  const dialogue = segments.some((segment) => segment.speaker);
  return { ...newTranscript(record.name), ...record, dialogue, counts: countsOf(lines), lines };
}
