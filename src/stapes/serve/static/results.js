// A transcript as the library's Result, from which the server writes every format, and the two that need no server.

import { withTimeToRead } from "./reading-time.js";
import { durationOf, nameOf, speakersOf } from "./transcripts.js";

export function asResult(transcript, lines = transcript.lines) {
  const duration = durationOf(transcript);
  const segments = withTimeToRead(
    lines.filter(({ text }) => text),
    duration,
  ).map(({ key, original, ...segment }, id) => {
    const speaker = nameOf(transcript, segment.speaker);
    const words = segment.words.length ? segment.words.map((word) => ({ ...word, speaker })) : null;
    const doubtful = segment.doubtful && (words?.some(({ probability }) => probability < 1) ?? !original);
    return { ...segment, id, speaker, words, doubtful };
  });
  const speakers = [...new Set(speakersOf(transcript).map((speaker) => nameOf(transcript, speaker)))];
  return {
    language: segments[0]?.language ?? null,
    language_probability: null,
    ...transcript.summary,
    duration,
    speakers,
    turns: turnsOf(transcript),
    segments,
  };
}

const oneLine = (text) =>
  text
    .replace(/[\t-\r\x1c-\x1f\x85\u2028\u2029]/g, " ")
    .replace(/\p{Cc}/gu, "")
    .trim();

/** Return the turns that were found from the sound, unless the user has since said who spoke. */
function turnsOf(transcript) {
  const { speakers, lines, summary } = transcript;
  const overruled = speakers || lines.some(({ speaker, original }) => original && original.speaker !== speaker);
  return (overruled ? [] : (summary?.turns ?? [])).map((turn) => ({
    ...turn,
    speaker: nameOf(transcript, turn.speaker),
  }));
}

const lettersOf = (text) => String(text).replace(/<[^>]*>|\s/g, "");

function asText({ segments }) {
  return segments.map(({ speaker, text }) => `${speaker ? `${oneLine(speaker)}: ` : ""}${oneLine(text)}\n`).join("");
}

function asJson({ segments, speakers, ...result }) {
  const milliseconds = (seconds) => Math.round(1000 * seconds) / 1000;
  const number = (value) => (typeof value === "number" ? value : null); // the server spells NaN as a string
  const timed = ({ extra, speaker, start, end, ...rest }) => ({
    ...extra,
    start: milliseconds(start),
    end: milliseconds(end),
    speaker: speaker ?? undefined,
    ...rest,
  });
  const asSegment = (segment) => ({
    seek: Math.round(100 * segment.start),
    ...timed(segment),
    // The cue that it was in a subtitle file is left out if it still has words that were corrected since.
    ...(segment.extra?.cue && lettersOf(segment.extra.cue.text) !== lettersOf(segment.text) && { cue: undefined }),
    ...Object.fromEntries(
      ["temperature", "avg_logprob", "compression_ratio", "no_speech_prob"].map((name) => [
        name,
        number(segment[name]),
      ]),
    ),
    words: segment.words?.map((word) => ({ ...timed(word), probability: number(word.probability) })),
  });
  const document = {
    ...result.extra,
    format_version: 1,
    text: segments
      .map(({ text }) => text)
      .join("")
      .trim(),
    language: result.language,
    language_probability: number(result.language_probability),
    task: result.task ?? "transcribe",
    text_language: result.task === "translate" ? "en" : result.language,
    duration: milliseconds(result.duration),
    speakers: speakers.length ? speakers : undefined,
    made_with: result.made_with ?? undefined,
    segments: segments.map(asSegment),
    turns: result.turns.length ? result.turns.map(timed) : undefined,
  };
  return `${JSON.stringify(document)}\n`;
}

/** By format, what writes a result while the server cannot. */
export const SPARE_WRITERS = { txt: asText, json: asJson };
