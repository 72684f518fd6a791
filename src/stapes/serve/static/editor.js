// Correcting one line. Every keystroke is taken at once, so only Escape can discard anything.

import { fromTemplate } from "./dom.js";
import * as player from "./player.js";
import { correct, isCorrected, nameOf, speakersOf } from "./transcripts.js";

let close = null;

export const closeEditor = () => close?.(false);

/** `word` is the index of the word to select. `onClose` is told whether the focus needs a new place. */
export function openEditor(line, transcript, index, word, onChange, onClose) {
  closeEditor();
  const form = fromTemplate("editor-template");
  const { text, speaker, play, restore } = form.elements;
  const before = transcript.segments[index];

  const take = () => {
    correct(transcript, index, text.value, speaker.value || null);
    restore.hidden = !isCorrected(transcript, index);
    onChange();
  };
  const fill = (segment) => {
    text.value = segment.text.trim();
    speaker.value = segment.speaker ?? "";
    restore.hidden = !isCorrected(transcript, index);
  };
  const goBackTo = (segment) => {
    fill(segment);
    take();
  };
  close = (refocus) => {
    close = null;
    form.remove();
    onClose(refocus);
  };

  speaker.append(...speakersOf(transcript).map((one) => new Option(nameOf(transcript, one), one)));
  speaker.hidden = before.speaker === null;
  text.lang = before.language ?? "";
  fill(before);
  form.oninput = take;
  play.onclick = () => player.playFrom(before.start, before.end);
  restore.onclick = () => {
    goBackTo(transcript.originals[index]);
    text.focus();
  };
  form.onsubmit = (event) => {
    event.preventDefault();
    close(true);
  };
  form.onkeydown = (event) => {
    if (event.isComposing) return; // these keys then belong to the input method
    if (event.key === "Escape") goBackTo(before);
    if (event.key === "Escape" || (event.key === "Enter" && event.target === text)) form.onsubmit(event);
  };

  line.append(form);
  text.focus();
  if (word in before.words) {
    const end = before.words.slice(0, word + 1).map((one) => one.word).join("").trim().length;
    text.setSelectionRange(end - before.words[word].word.trim().length, end);
  }
}
