// Each transcript's recording, and the copy of its sound that the server makes for the player.

import * as library from "./library.js";
import { complain } from "./notices.js";
import * as server from "./server.js";
import * as store from "./store.js";
import * as tabs from "./tabs.js";
import { wavFile } from "./wav.js";

const LARGEST_KEPT_BYTES = 500e6;

const files = new WeakMap(); // those that were given to this tab
const copies = new WeakMap();
const listeners = [];
let copying = Promise.resolve();

/** Listen for a transcript's sound becoming another. */
export const onNewSound = (listener) => listeners.push(listener);

const report = (transcript) => listeners.forEach((listener) => listener(transcript));

tabs.hear("sound", (id) => library.transcripts.has(id) && report(library.transcripts.get(id)));

/** A large file is on the user's disk anyway; one that was recorded here exists nowhere else. */
export function setFile(transcript, file) {
  files.set(transcript, file);
  report(transcript);
  if (!transcript.recordedHere && file.size > LARGEST_KEPT_BYTES) return;
  store.writeFile(transcript.id, file).then(
    () => tabs.tell("sound", transcript.id),
    () => {
      if (transcript.recordedHere)
        complain("This browser cannot keep the recording, so download its audio before you leave.");
    },
  );
}

/** Drop the copy, as other tracks are now to be transcribed. */
export async function dropPlayback(transcript) {
  copies.delete(transcript);
  await store.writePlayback(transcript.id, null).catch(() => {});
  report(transcript);
}

async function isReadable(file) {
  const reader = file?.stream().getReader();
  return Boolean(
    await reader?.read().then(
      () => reader.cancel().then(() => true),
      () => false,
    ),
  );
}

/** Return the recording, or null if it was not kept or can no longer be read. */
export async function fileOf(transcript) {
  const { id, name, rate } = transcript;
  if (await isReadable(files.get(transcript))) return files.get(transcript);
  const kept = await store.readFile(id).catch(() => null);
  if (await isReadable(kept)) return kept;
  const blocks = rate ? await store.readBlocks(id).catch(() => []) : [];
  return blocks.length ? wavFile(blocks, rate, name) : null;
}

/** Run `send` on the recording. A browser reports a file that it cannot read as a fault of the network. */
export async function sendFile(transcript, send) {
  const file = await fileOf(transcript);
  if (!file) throw new Error("The file was moved, changed or deleted before it was read. Add it again.");
  try {
    return await send(file);
  } catch (error) {
    if (await isReadable(file)) throw error;
    return sendFile(transcript, send); // the browser may have a copy by now
  }
}

/** Return the sound that plays exactly, if it needs no request. This page's own recordings do. */
export async function keptPlaybackOf(transcript) {
  return transcript.recordedHere ? fileOf(transcript) : store.readPlayback(transcript.id).catch(() => null);
}

/** Return the sound that plays exactly, and have the server make it if need be. The open transcript's does not queue. */
export function playbackOf(transcript) {
  if (!copies.has(transcript)) copies.set(transcript, { made: null });
  const copy = copies.get(transcript);
  const make = () => (copy.made ??= makePlayback(transcript, copy));
  if (transcript === library.current) return make();
  return (copying = copying.catch(() => {}).then(make));
}

async function makePlayback(transcript, copy) {
  try {
    const kept = await keptPlaybackOf(transcript);
    const sound = kept ?? (await sendFile(transcript, (file) => server.playback(file, transcript.dialogue)));
    // If it cannot be stored, it stays in `copies` for as long as this tab is open.
    if (!kept && copies.get(transcript) === copy) await store.writePlayback(transcript.id, sound).catch(() => {});
    return sound;
  } catch (error) {
    copy.made = null;
    throw error;
  }
}
