// What a transcript is: plain data, and what can be asked of it.
//
// A line is one of the library's segments with a `key`, by which lines sort, and its `original` if it was corrected.
// Lines are never altered, only replaced. A change is `{ fields, lines }`: new values for some of the transcript's
// fields, and pairs of a key and its new line, or null for none.

import { sharedEvenly } from "./retime.js";

// With base on LibriSpeech, this marks a tenth of the words and over half of the wrong ones; 0.5, a quarter.
const DOUBTFUL_BELOW = 0.7;
const KEY_DIGITS = 7;

export function newTranscript(name) {
  return {
    id: crypto.getRandomValues(new Uint32Array(4)).join("-"),
    created: Date.now(),
    removed: null, // or the time at which it was
    name,
    recordedHere: false,
    rate: null, // of a recording's samples, if it was made here
    dialogue: false, // whether all of its tracks were transcribed
    lines: [], // null until they are read from the store
    counts: countsOf([]),
    speakers: null, // those of the summary, until the user adds or merges some
    names: [], // pairs of the model's name for a speaker and the user's
    summary: null, // the rest of the library's result, once that is complete
    warnings: [],
    error: "",
  };
}

export const countsOf = (lines) => ({ lines: lines.length, corrected: lines.filter((line) => line.original).length });

export const keyAt = (index) => String(index).padStart(KEY_DIGITS, "0");

/** Return a key that sorts after `key` and before `next`, if there is one. */
export function keyAfter(key, next) {
  return next === undefined || `${key}5` < next ? `${key}5` : keyAfter(`${key}0`, next);
}

/** Return the index of the line with this key, or else of the one that would follow it. */
export function indexOf({ lines }, key) {
  let [low, high] = [0, lines.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (lines[middle].key < key) low = middle + 1;
    else high = middle;
  }
  return low;
}

export function lineOf(transcript, key) {
  const line = transcript.lines[indexOf(transcript, key)];
  return line?.key === key ? line : null;
}

export const lineBeside = (transcript, { key }, step) => transcript.lines[indexOf(transcript, key) + step];

/** Return the change that sets these fields and lines to what they are now. */
export const snapshot = (transcript, names, keys) => ({
  fields: Object.fromEntries(names.map((name) => [name, transcript[name]])),
  lines: keys.map((key) => [key, lineOf(transcript, key)]),
});

export function apply(transcript, { fields, lines }) {
  Object.assign(transcript, fields);
  for (const [key, line] of transcript.lines ? lines : []) {
    transcript.lines.splice(indexOf(transcript, key), lineOf(transcript, key) ? 1 : 0, ...(line ? [line] : []));
  }
}

export function speakersOf({ speakers, summary, lines }) {
  return [...new Set([...(speakers ?? summary?.speakers ?? []), ...lines.map((line) => line.speaker)])].filter(Boolean);
}

export const nameOf = ({ names }, speaker) => names.find(([one]) => one === speaker)?.[1] || speaker;

export const durationOf = ({ summary, lines }) => Math.max(summary?.duration ?? 0, lines?.at(-1)?.end ?? 0);

/** A line of subtitles has no words of its own, so their times are guessed. */
export const wordsOf = (line) => (line.words.length ? line.words : sharedEvenly(line));

const doubts = new WeakMap();

/** Return the indices of a line's doubtful words. One that the user typed or accepted has a probability of 1. */
export function doubtsIn(line) {
  if (!doubts.has(line)) {
    const below = line.doubtful ? 1 : DOUBTFUL_BELOW;
    doubts.set(
      line,
      [...line.words.keys()].filter((place) => line.words[place].probability < below),
    );
  }
  return doubts.get(line);
}
