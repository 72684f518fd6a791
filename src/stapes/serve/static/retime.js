// Times for the words of a corrected text: those that stayed keep theirs, and new ones share what is between.

// Scripts that are written without spaces are compared a character at a time.
export const UNSPACED =
  "\\p{sc=Han}\\p{sc=Hiragana}\\p{sc=Katakana}\\p{sc=Thai}\\p{sc=Lao}\\p{sc=Khmer}\\p{sc=Myanmar}";
const PIECE = new RegExp(`\\s*(?:[${UNSPACED}][\\p{M}\\p{P}]*|[^\\s${UNSPACED}]+)`, "gu");

const piecesOf = (text) => text.match(PIECE) ?? [];
const lettersOf = (piece) => piece.toLowerCase().replace(/[\s\p{P}]/gu, "");

/** Return a segment's text as words that share its time by their lengths. */
export const sharedEvenly = ({ text, start, end }) => share(piecesOf(text), { start, end, probability: 1 });

/** Return the words, with those of scripts that have no spaces divided into characters. */
export const inPieces = (words) => words.flatMap((word) => share(piecesOf(word.word), word));

/** Return words that join into `text`, in the time of `segment`. Those that were typed have a probability of 1. */
export function retime(segment, text) {
  const old = inPieces(segment.words);
  const typed = piecesOf(text);
  const kept = commonPlaces(
    old.map(({ word }) => lettersOf(word)),
    typed.map(lettersOf),
  );
  const words = [];
  let [from, typedFrom] = [0, 0];
  for (const [to, typedTo] of [...kept, [old.length, typed.length]]) {
    const replaced = old.slice(from, to);
    const start = replaced[0]?.start ?? old[from - 1]?.end ?? segment.start;
    const end = replaced.at(-1)?.end ?? old[to]?.start ?? segment.end;
    words.push(...share(typed.slice(typedFrom, typedTo), { start, end: Math.max(start, end), probability: 1 }));
    if (to < old.length) {
      const untouched = old[to].word.trim() === typed[typedTo].trim();
      words.push({ ...old[to], word: typed[typedTo], probability: untouched ? old[to].probability : 1 });
    }
    [from, typedFrom] = [to + 1, typedTo + 1];
  }
  return words;
}

function share(pieces, whole) {
  const length = pieces.join("").length;
  const timeAt = (offset) =>
    offset === length ? whole.end : whole.start + ((whole.end - whole.start) * offset) / length;
  let offset = 0;
  return pieces.map((word) => ({ ...whole, word, start: timeAt(offset), end: timeAt((offset += word.length)) }));
}

/** The pairs of indices of a longest common subsequence. Only what lies between the same beginning and end is searched. */
function commonPlaces(first, second) {
  const shorter = Math.min(first.length, second.length);
  let [head, tail] = [0, 0];
  while (head < shorter && first[head] === second[head]) head++;
  while (head + tail < shorter && first.at(-1 - tail) === second.at(-1 - tail)) tail++;
  const run = (length, i, j) => Array.from({ length }, (_, step) => [i + step, j + step]);
  const middle = searchedPlaces(first.slice(head, first.length - tail), second.slice(head, second.length - tail));
  return [
    ...run(head, 0, 0),
    ...middle.map(([i, j]) => [head + i, head + j]),
    ...run(tail, first.length - tail, second.length - tail),
  ];
}

function searchedPlaces(first, second) {
  const lengths = Array.from({ length: first.length + 1 }, () => new Uint16Array(second.length + 1));
  for (let i = first.length - 1; i >= 0; i--) {
    for (let j = second.length - 1; j >= 0; j--) {
      const skipping = Math.max(lengths[i + 1][j], lengths[i][j + 1]);
      lengths[i][j] = first[i] === second[j] ? lengths[i + 1][j + 1] + 1 : skipping;
    }
  }
  const pairs = [];
  for (let i = 0, j = 0; i < first.length && j < second.length;) {
    if (first[i] === second[j]) pairs.push([i++, j++]);
    else if (lengths[i + 1][j] >= lengths[i][j + 1]) i++;
    else j++;
  }
  return pairs;
}
