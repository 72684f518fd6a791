// The player under the transcript.

import { byId, clock } from "./dom.js";

const LEAD_IN_S = 0.05; // so that a word's first sound is not clipped

const audio = byId("audio");
const position = byId("position");
let onTime = () => {};
let stopAt = Infinity;
let frame = 0;

/** Call a function with the time being played, or with null in a pause. */
export function follow(listener) {
  onTime = listener;
}

/** `file` is null while it is being looked for, and undefined if it was not kept. */
export function load(file) {
  audio.pause();
  URL.revokeObjectURL(audio.src);
  if (file) audio.src = URL.createObjectURL(file);
  else audio.removeAttribute("src");
  audio.load();
  show(file === undefined ? "attach" : "controls");
  showTime();
}

export function playFrom(seconds, until = Infinity) {
  audio.currentTime = Math.max(0, seconds - LEAD_IN_S);
  play(until);
}

export const toggle = () => (audio.paused ? play() : audio.pause());

export const pause = () => audio.pause();

function play(until = Infinity) {
  stopAt = until;
  if (audio.src) audio.play().catch(() => {}); // a file that cannot be played is told of by the error event
}

function show(part) {
  for (const id of ["controls", "unplayable", "attach"]) byId(id).hidden = id !== part;
}

function showTime() {
  const length = Number.isFinite(audio.duration) ? audio.duration : audio.currentTime;
  Object.assign(position, { max: Math.ceil(length), value: audio.currentTime });
  position.setAttribute("aria-valuetext", clock(audio.currentTime));
  byId("clock").textContent = `${clock(audio.currentTime)} / ${clock(length)}`;
}

function eachFrame() {
  cancelAnimationFrame(frame);
  if (audio.currentTime >= stopAt) audio.pause();
  onTime(audio.paused ? null : audio.currentTime + LEAD_IN_S);
  if (!audio.paused) frame = requestAnimationFrame(eachFrame);
}

audio.onplay = audio.onpause = audio.onemptied = () => {
  byId("play").setAttribute("aria-label", audio.paused ? "Play" : "Pause");
  byId("play").querySelector("use").setAttribute("href", audio.paused ? "#i-play" : "#i-pause");
  eachFrame();
};
audio.ontimeupdate = audio.ondurationchange = showTime;
audio.onerror = () => show("unplayable");
position.oninput = () => (audio.currentTime = position.valueAsNumber);
byId("play").onclick = toggle;
byId("speed").onchange = ({ target }) => (audio.playbackRate = audio.defaultPlaybackRate = Number(target.value));
