// What a transcript is: plain data with the library's segments, the user's corrections, and the speakers' names.

import { retime } from "./retime.js";

// With base on LibriSpeech, this marks a tenth of the words and over half of the wrong ones; 0.5, a quarter.
const DOUBTFUL_BELOW = 0.7;

export function newTranscript(name, recordedHere) {
  return {
    id: crypto.getRandomValues(new Uint32Array(4)).join("-"),
    created: Date.now(),
    name,
    recordedHere,
    segments: [],
    originals: {}, // by index, what the model gave for each segment that was corrected
    names: [], // pairs of the model's name for a speaker and the user's
    summary: null, // the rest of the library's result, once that is complete
    warnings: [],
    error: "",
  };
}

export const isCorrected = (transcript, index) => index in transcript.originals;

export const countCorrected = (transcript) => Object.keys(transcript.originals).length;

export const speakersOf = ({ summary, segments }) =>
  summary?.speakers ?? [...new Set(segments.map((segment) => segment.speaker).filter(Boolean))];

export const nameOf = (transcript, speaker) => new Map(transcript.names).get(speaker) || speaker;

export function rename(transcript, speaker, name) {
  transcript.names = [...new Map(transcript.names).set(speaker, name.trim())];
}

export const durationOf = ({ summary, segments }) => summary?.duration ?? segments.at(-1)?.end ?? 0;

/** The indices of a segment's doubtful words. A line that the user has corrected has none. */
export function doubtsIn(transcript, index) {
  if (isCorrected(transcript, index)) return [];
  const { words, doubtful } = transcript.segments[index];
  return [...words.keys()].filter((place) => doubtful || words[place].probability < DOUBTFUL_BELOW);
}

export function correct(transcript, index, typed, speaker) {
  const original = transcript.originals[index] ?? transcript.segments[index];
  const line = typed.replace(/\s+/g, " ").trim().toWellFormed();
  if (line === original.text.trim() && speaker === original.speaker) {
    transcript.segments[index] = original;
    delete transcript.originals[index];
    return;
  }
  transcript.originals[index] = original;
  transcript.segments[index] = { ...original, speaker };
  if (line !== original.text.trim()) {
    const text = line && (original.text.startsWith(" ") ? ` ${line}` : line);
    Object.assign(transcript.segments[index], { text, words: retime(original, text), tokens: [], doubtful: false });
  }
}

/** Return the transcript as the library's Result, for the server to write in any format. */
export function asResult(transcript) {
  const segments = transcript.segments
    .filter((segment) => segment.text)
    .map((segment, id) => ({ ...segment, id, speaker: nameOf(transcript, segment.speaker) }));
  return {
    language: transcript.summary?.language ?? segments[0]?.language ?? null,
    language_probability: transcript.summary?.language_probability ?? null,
    duration: durationOf(transcript),
    speakers: speakersOf(transcript).map((speaker) => nameOf(transcript, speaker)),
    segments,
  };
}
