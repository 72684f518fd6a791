// The player under the transcript. It plays the server's copy of the sound, and the recording itself until that is made.

import { activityOf, onActivity } from "./activity.js";
import { byId, clock, onChosen, setText } from "./dom.js";
import * as library from "./library.js";
import { recall, remember } from "./preferences.js";
import * as sounds from "./sounds.js";
import { durationOf } from "./transcripts.js";

const LEAD_IN_S = 0.05; // so that a word's first sound is not clipped
const ROUNDING_S = 0.002; // browsers round the time that they are set to

const audio = byId("audio");
const position = byId("position");
const listeners = [];
let source = null; // for the open transcript: whether it `isExact`, `isCopying` and `hasFile`, and the copy's `problem`
let seconds = 0; // the element forgets its time when its source changes, and has none without one
let playing = false;
let stopAt = Infinity;
let frame = 0;

/** Call a function with each time that is played or moved to, and with whether the user sought it here. */
export const follow = (listener) => listeners.push(listener);

export const isPlaying = () => playing;

export const time = () => seconds;

export function seek(to, sought = true) {
  seconds = Math.max(0, to);
  stopAt = Infinity;
  if (audio.readyState) audio.currentTime = seconds;
  report(sought);
}

export function playFrom(start, until = Infinity) {
  seek(start - LEAD_IN_S, false);
  stopAt = until;
  setPlaying(true);
}

export const skip = (by) => seek(seconds + by, !document.activeElement.matches("textarea"));

export const pause = () => setPlaying(false);

export function toggle() {
  if (!playing && audio.ended) seek(0);
  setPlaying(!playing);
}

function setPlaying(wanted) {
  playing = wanted && !byId("controls").hidden;
  if (playing && !source.isExact) makeExact();
  if (playing && audio.readyState) audio.play().catch(() => {}); // a pause has overtaken it
  if (!playing) audio.pause();
  byId("play").setAttribute("aria-label", playing ? "Pause" : "Play");
  byId("play")
    .querySelector("use")
    .setAttribute("href", playing ? "#i-pause" : "#i-play");
}

function setSound(sound) {
  URL.revokeObjectURL(audio.src);
  if (sound) audio.src = URL.createObjectURL(sound);
  else audio.removeAttribute("src");
  audio.load();
}

async function load() {
  const { current: transcript } = library;
  const own = (source = { isExact: false, isCopying: false, hasFile: true, problem: "", isLoaded: false });
  setSound(null);
  drawState();
  if (!transcript) return;
  const [copy, file] = await Promise.all([sounds.keptPlaybackOf(transcript), sounds.fileOf(transcript)]);
  if (own !== source) return;
  Object.assign(source, { isLoaded: true, hasFile: Boolean(file) });
  if (!source.isExact) setSound(copy ?? file);
  source.isExact ||= Boolean(copy);
  drawState();
  makeExactIfIdle();
}

// Unless the user listens, the copy waits for the transcription, which it would slow.
function makeExactIfIdle() {
  const { current: transcript } = library;
  if (transcript?.lines.length && !activityOf(transcript) && !source.problem) makeExact();
}

async function makeExact() {
  const own = source;
  if (own.isExact || own.isCopying || !own.hasFile || !own.isLoaded) return;
  Object.assign(own, { isCopying: true, problem: "" });
  drawState();
  try {
    const copy = await sounds.playbackOf(library.current);
    own.isExact = true;
    if (own === source) setSound(copy);
  } catch (error) {
    own.problem = `The sound ${audio.readyState ? "may be out of step" : "cannot be played"}. ${error.message}`;
    if (own === source && !audio.readyState) pause();
  }
  own.isCopying = false;
  drawState();
}

function drawState() {
  const { isExact, isCopying, hasFile, problem } = source;
  byId("controls").hidden = !isExact && !hasFile;
  byId("attach").hidden = hasFile;
  setText(
    byId("attach"),
    isExact ? "Choose the file again, to see it or transcribe it" : "Choose the recording, to hear it",
  );
  setText(byId("sound-news"), isCopying ? "Preparing the sound…" : "");
  setText(byId("sound-problem"), problem);
  audio.dataset.exact = isExact;
  drawTime();
}

function drawTime() {
  const length = Number.isFinite(audio.duration) ? audio.duration : library.current ? durationOf(library.current) : 0;
  Object.assign(position, { max: Math.ceil(length), value: seconds });
  position.setAttribute("aria-valuetext", clock(seconds));
  setText(byId("clock"), `${clock(seconds)} / ${clock(length)}`);
}

function report(sought) {
  drawTime();
  for (const listener of listeners) listener(seconds + LEAD_IN_S + ROUNDING_S, sought);
}

function keepUp() {
  cancelAnimationFrame(frame);
  if (!audio.readyState || !playing) return;
  seconds = audio.currentTime;
  if (seconds >= stopAt) {
    stopAt = Infinity;
    return pause();
  }
  report(false);
  frame = requestAnimationFrame(keepUp);
}

function setSpeed(speed) {
  byId("speed").value = audio.playbackRate = audio.defaultPlaybackRate = speed;
  remember("speed", speed);
}

audio.onloadedmetadata = () => {
  audio.currentTime = seconds;
  setPlaying(playing);
  drawTime();
};
// The keyboard's media keys and a phone's lock screen also play and pause.
audio.onplay = audio.onpause = () => {
  keepUp();
  if (audio.readyState && playing === audio.paused) setPlaying(!audio.paused);
};
audio.ontimeupdate = keepUp; // a hidden tab gets no frames
audio.onerror = () => {
  if (!source.isExact) return; // the copy will play
  source.problem = "This browser cannot play the sound.";
  pause();
  drawState();
};
position.oninput = () => seek(position.valueAsNumber);
byId("play").onclick = toggle;
byId("speed").onchange = ({ target }) => setSpeed(Number(target.value));
onChosen(byId("attach"), byId("attached"), ([file]) => sounds.setFile(library.current, file));
setSpeed(recall("speed") ?? 1);

library.on("open", () => {
  seconds = 0;
  pause();
  load();
});
sounds.onNewSound((transcript) => transcript === library.current && load());
onActivity((id) => id === library.current?.id && makeExactIfIdle());
