// Time to read the words that the user added. Between two others they may have none, which would be a flash of a cue.

import { UNSPACED } from "./retime.js";

// Seconds for a letter. Unhurried is what the subtitle writers allow; nobody speaks as fast as crowded.
const UNHURRIED_S = 0.06;
const HURRIED_S = 0.045;
const CROWDED_S = 0.033;
const DENSE = new RegExp(`[${UNSPACED}]`, "gu"); // each counts as two letters
const MOST_MOVED = 60; // words, for one run of added ones

const lettersIn = (words) => words.reduce((sum, { word }) => sum + word.replace(DENSE, "xx").length, 0);

/** Return the lines, retimed where added words are crowded: into silence first, then into their neighbours' time. */
export function withTimeToRead(lines, duration) {
  const spoken = new Map(); // by speaker, since one may talk over another
  const wordsByLine = lines.map((line) => {
    const { text, start, end, original } = line;
    const grew = original && text.length > original.text.length;
    const words = (line.words.length ? line.words : [{ word: text, start, end, probability: 1 }]).map((word) => ({
      ...word,
      added: Boolean(grew) && word.probability === 1,
      moved: false,
    }));
    if (!spoken.has(line.speaker)) spoken.set(line.speaker, []);
    spoken.get(line.speaker).push(...words);
    return words;
  });
  for (const words of spoken.values()) {
    for (let first = 0, last = 0; first < words.length; first = ++last) {
      while (words[last].added && words[last + 1]?.added) last++;
      if (words[first].added) makeRoom(words, first, last, duration);
    }
  }
  return lines.map((line, index) => {
    const words = wordsByLine[index];
    if (!words.some(({ moved }) => moved)) return line;
    const own = line.words.map((word, place) => ({ ...word, start: words[place].start, end: words[place].end }));
    return { ...line, start: words[0].start, end: words.at(-1).end, words: own };
  });
}

function makeRoom(words, first, last, duration) {
  let letters = lettersIn(words.slice(first, last + 1));
  if (words[last].end - words[first].start >= letters * CROWDED_S) return;
  const earliest = () => Math.min(words[first].start, words[first - 1]?.end ?? 0);
  const latest = () => Math.max(words[last].end, words[last + 1]?.start ?? duration);
  for (let moved = 0; moved < MOST_MOVED && latest() - earliest() < letters * HURRIED_S; moved++) {
    if (last + 1 < words.length && (moved % 2 === 0 || first === 0)) letters += lettersIn([words[++last]]);
    else if (first > 0) letters += lettersIn([words[--first]]);
  }
  const end = Math.min(latest(), Math.max(words[last].end, words[first].start + letters * UNHURRIED_S));
  const start = Math.max(earliest(), Math.min(words[first].start, end - letters * UNHURRIED_S));
  let before = 0;
  for (const word of words.slice(first, last + 1)) {
    const timeAt = (count) => start + ((end - start) * count) / letters;
    Object.assign(word, { start: timeAt(before), end: timeAt((before += lettersIn([word]))), moved: true });
  }
}
