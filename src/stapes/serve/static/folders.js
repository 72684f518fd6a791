// Finding the recordings among files and folders, and the saved transcripts that belong to them.

import { stemOf } from "./dom.js";

const TRANSCRIPT_SUFFIXES = [".json", ".vtt", ".srt"]; // the one that holds most comes first

const suffixOf = (name) => name.slice(stemOf(name).length).toLowerCase();

export const isTranscript = ({ name }) => TRANSCRIPT_SUFFIXES.includes(suffixOf(name));

/** Whether a transcript is named after a recording, as talk.srt, talk.en.srt and talk.mp4.srt are after talk.mp4. */
export const isNamedAfter = (path, recording) => [stemOf(path), stemOf(stemOf(path))].includes(stemOf(recording));

/** Return each file of a drop as `{ file, path }`, where `path` is empty unless it lay in a folder. Call it during the event. */
export async function droppedFiles({ items }) {
  const found = [...items]
    .filter(({ kind }) => kind === "file")
    .map((item) => {
      const entry = item.webkitGetAsEntry();
      return entry?.isDirectory ? filesUnder(entry) : { file: item.getAsFile(), path: "" };
    });
  return (await Promise.all(found)).flat();
}

async function filesUnder(entry) {
  const promised = (start) =>
    new Promise(start).catch(({ message }) => {
      throw new Error(`${entry.name} cannot be read. ${message}`);
    });
  if (entry.isFile) return [{ file: await promised((...ends) => entry.file(...ends)), path: entry.fullPath.slice(1) }];
  const [reader, entries] = [entry.createReader(), []];
  // A browser gives them a hundred at a time.
  for (let some; (some = await promised((...ends) => reader.readEntries(...ends))).length;) entries.push(...some);
  return (await Promise.all(entries.filter(({ name }) => !name.startsWith(".")).map(filesUnder))).flat();
}

/**
 * Return `{ recording, saved }` for each thing to do, one of which may be missing.
 * Of a folder, only recordings are taken, each with one transcript that is named after it.
 */
export function paired(found, mediaSuffixes) {
  const places = found
    .filter(({ path }) => !path.includes("/."))
    .map(({ file, path }) => ({ file, inFolder: Boolean(path), path: path || file.name }))
    .sort((one, other) => one.path.localeCompare(other.path, undefined, { numeric: true }));
  const rank = ({ path }) => TRANSCRIPT_SUFFIXES.indexOf(suffixOf(path));
  const saved = places.filter(({ file }) => isTranscript(file)).sort((one, other) => rank(one) - rank(other));
  const recordings = places.filter(({ file, inFolder }) =>
    inFolder ? mediaSuffixes.includes(suffixOf(file.name)) : !isTranscript(file),
  );
  const isPair = places.length === 2 && !places.some(({ inFolder }) => inFolder);
  const unused = new Set(saved.filter(({ inFolder }) => !inFolder));
  const pairs = recordings.map((recording) => {
    const own = isPair ? saved[0] : saved.find(({ path }) => isNamedAfter(path, recording.path));
    unused.delete(own);
    return { recording: recording.file, saved: own?.file };
  });
  return [...pairs, ...[...unused].map(({ file }) => ({ saved: file }))];
}
