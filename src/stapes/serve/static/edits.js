// Each kind of edit, as a function that returns its change, or null if it cannot be made.

import { inPieces, retime, UNSPACED } from "./retime.js";
import { keyAfter, lineBeside, nameOf, speakersOf, wordsOf } from "./transcripts.js";

const SHORTEST_LINE_S = 0.1;
const ENDS_UNSPACED = new RegExp(`[${UNSPACED}]\\p{P}*$`, "u");

const textOf = (words) => words.map(({ word }) => word).join("");
const put = (...lines) => ({ lines: lines.map((line) => [line.key, line]) });

export const tidy = (typed) => typed.replace(/\s+/g, " ").trim().toWellFormed();

/** Count the characters that are not spaces. That gives a place in a text however it is spaced. */
export const inkOf = (text) => text.replace(/\s/g, "").length;

/** Return the line as the model gave it. */
const originalOf = ({ key, original, ...segment }) => original ?? segment;

/** Return a line that keeps `original` for as long as it differs from that. */
function lineFrom(key, segment, original) {
  const same = ["text", "speaker", "start", "end"].every((name) => segment[name] === original[name]);
  return { ...segment, key, original: same ? undefined : original };
}

const revised = (line, values) => lineFrom(line.key, { ...line, ...values }, originalOf(line));

/** Return the line with another text. */
export function withText(line, typed) {
  if (tidy(typed) === tidy(line.text)) return line;
  const original = originalOf(line);
  if (tidy(typed) === tidy(original.text) && line.start === original.start && line.end === original.end) {
    return revised(line, { ...original, speaker: line.speaker });
  }
  const timed = line.text ? line : { ...line, text: original.text, words: original.words };
  const text = tidy(typed) && (timed.text.startsWith(" ") ? " " : "") + tidy(typed);
  return revised(line, { text, words: timed.words.length ? retime(timed, text) : [], tokens: [] });
}

export const correct = (line, typed) => put(withText(line, typed));

export const restore = (line) => put(revised(line, originalOf(line)));

export const accept = (line, place) =>
  put({ ...line, words: line.words.with(place, { ...line.words[place], probability: 1 }) });

/** Divide a line before the word that holds the character after `ink` of them. */
export function split(transcript, line, ink) {
  const words = inPieces(wordsOf(line));
  const place = words.findIndex(({ word }) => (ink -= inkOf(word)) < 0);
  if (place < 1) return null;
  const [ends, begins] = [words[place - 1].end, words[place].start];
  const halves = (segment, pieces, count) =>
    [
      [pieces.slice(0, count), { end: ends }],
      [pieces.slice(count), { start: begins }],
    ].map(([own, times]) => ({
      ...segment,
      ...times,
      text: textOf(own),
      words: segment.words.length ? own : [],
      tokens: [],
    }));
  const originalWords = inPieces(wordsOf(originalOf(line)));
  const earlier = line.original ? originalWords.filter(({ start, end }) => (start + end) / 2 < begins).length : place;
  const [parts, originals] = [halves(line, words, place), halves(originalOf(line), originalWords, earlier)];
  const keys = [line.key, keyAfter(line.key, lineBeside(transcript, line, 1)?.key)];
  return put(...keys.map((key, half) => lineFrom(key, parts[half], originals[half])));
}

/** Join a line with the next, under its own speaker. */
export function join(transcript, line) {
  const next = lineBeside(transcript, line, 1);
  if (!next) return null;
  const whole = lineFrom(line.key, joined(line, next), joined(originalOf(line), originalOf(next)));
  return {
    lines: [
      [line.key, whole],
      [next.key, null],
    ],
  };
}

function joined(first, second) {
  const space = first.text && /^\S/.test(second.text) && !ENDS_UNSPACED.test(first.text) ? " " : "";
  const later = wordsOf(second).map((word, place) => (place ? word : { ...word, word: space + word.word }));
  return {
    ...first,
    end: Math.max(first.end, second.end),
    text: first.text + space + second.text,
    tokens: [...first.tokens, ...second.tokens],
    words: first.words.length || second.words.length ? [...wordsOf(first), ...later] : [],
  };
}

/** Move a line's `edge`, "start" or "end". A neighbour with the same speaker gives way. */
export function nudge(transcript, line, edge, seconds) {
  const [before, after] = [-1, 1].map((step) => lineBeside(transcript, line, step));
  const [neighbour, itsEdge] = edge === "start" ? [before, "end"] : [after, "start"];
  const shares = neighbour?.speaker === line.speaker;
  const [least, most] =
    edge === "start"
      ? [before ? before.start + SHORTEST_LINE_S : 0, Math.min(line.end - SHORTEST_LINE_S, after?.start ?? Infinity)]
      : [line.start + SHORTEST_LINE_S, shares ? after.end - SHORTEST_LINE_S : Infinity];
  const wanted = seconds < 0 ? Math.max(least, line[edge] + seconds) : Math.min(most, line[edge] + seconds);
  const time = Math.round(1000 * wanted) / 1000;
  if (Math.sign(time - line[edge]) !== Math.sign(seconds)) return null;
  const overlaps = shares && (edge === "start" ? time < before.end : time > after.start);
  return put(withEdge(line, edge, time), ...(overlaps ? [withEdge(neighbour, itsEdge, time)] : []));
}

// Subtitles are timed by their words, so the outermost word moves too.
function withEdge(line, edge, time) {
  const within = (seconds) => (edge === "start" ? Math.max : Math.min)(seconds, time);
  const words = line.words.map((word) => ({ ...word, start: within(word.start), end: within(word.end) }));
  if (words.length) words.at(edge === "start" ? 0 : -1)[edge] = time;
  return revised(line, { [edge]: time, words });
}

export const giveTo = (line, speaker) => (speaker && speaker !== line.speaker ? put(revised(line, { speaker })) : null);

export function giveToNewSpeaker(transcript, line) {
  const speakers = speakersOf(transcript);
  const taken = new Set([...speakers, ...transcript.names.flat()]);
  let number = speakers.length + 1;
  while (taken.has(`Speaker ${number}`)) number++;
  return { fields: { speakers: [...speakers, `Speaker ${number}`] }, ...giveTo(line, `Speaker ${number}`) };
}

export const rename = ({ names }, speaker, name) => ({
  fields: { names: [...new Map(names).set(speaker, tidy(name))] },
});

/** Make two speakers one, who keeps the name of `into` unless only the other has been named. */
export function merge(transcript, speaker, into) {
  if (speaker === into) return null;
  const merged = (segment) => (segment.speaker === speaker ? { ...segment, speaker: into } : segment);
  const lines = transcript.lines
    .filter((line) => [line.speaker, line.original?.speaker].includes(speaker))
    .map((line) => lineFrom(line.key, merged(line), merged(originalOf(line))));
  const named = (one) => nameOf(transcript, one) !== one;
  const { names } =
    named(speaker) && !named(into) ? rename(transcript, into, nameOf(transcript, speaker)).fields : transcript;
  return { fields: { speakers: speakersOf(transcript).filter((one) => one !== speaker), names }, ...put(...lines) };
}
