// Times for the words of a corrected text: those that stayed keep theirs, and new ones share what is between.

// Scripts that are written without spaces are compared a character at a time.
const UNSPACED = "\\p{sc=Han}\\p{sc=Hiragana}\\p{sc=Katakana}\\p{sc=Thai}\\p{sc=Lao}\\p{sc=Khmer}\\p{sc=Myanmar}";
const PIECE = new RegExp(`\\s*(?:[${UNSPACED}][\\p{M}\\p{P}]*|[^\\s${UNSPACED}]+)`, "gu");

const piecesOf = (text) => text.match(PIECE) ?? [];
const lettersOf = (piece) => piece.toLowerCase().replace(/[\s\p{P}]/gu, "");

/** Words that join into `text`, in the time of `segment`. */
export function retime(segment, text) {
  const old = segment.words.flatMap((word) => share(piecesOf(word.word), word.start, word.end, word.probability));
  const typed = piecesOf(text);
  const kept = commonPlaces(old.map(({ word }) => lettersOf(word)), typed.map(lettersOf));
  const words = [];
  let [from, typedFrom] = [0, 0];
  for (const [to, typedTo] of [...kept, [old.length, typed.length]]) {
    const replaced = old.slice(from, to);
    const start = replaced[0]?.start ?? old[from - 1]?.end ?? segment.start;
    const end = replaced.at(-1)?.end ?? old[to]?.start ?? segment.end;
    words.push(...share(typed.slice(typedFrom, typedTo), start, Math.max(start, end), 1));
    if (to < old.length) words.push({ ...old[to], word: typed[typedTo] });
    [from, typedFrom] = [to + 1, typedTo + 1];
  }
  return words;
}

function share(pieces, start, end, probability) {
  const perCharacter = (end - start) / pieces.join("").length;
  let before = 0;
  return pieces.map((word) => {
    const begins = start + before * perCharacter;
    before += word.length;
    return { word, start: begins, end: start + before * perCharacter, probability };
  });
}

/** The pairs of indices of a longest common subsequence. */
function commonPlaces(first, second) {
  const lengths = Array.from({ length: first.length + 1 }, () => new Uint16Array(second.length + 1));
  for (let i = first.length - 1; i >= 0; i--) {
    for (let j = second.length - 1; j >= 0; j--) {
      const skipping = Math.max(lengths[i + 1][j], lengths[i][j + 1]);
      lengths[i][j] = first[i] === second[j] ? lengths[i + 1][j + 1] + 1 : skipping;
    }
  }
  const pairs = [];
  for (let i = 0, j = 0; i < first.length && j < second.length; ) {
    if (first[i] === second[j]) pairs.push([i++, j++]);
    else if (lengths[i + 1][j] >= lengths[i][j + 1]) i++;
    else j++;
  }
  return pairs;
}
