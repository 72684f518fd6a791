// A video's picture, which follows the player without its own sound, and the subtitles over it.

import { byId } from "./dom.js";
import * as library from "./library.js";
import * as player from "./player.js";
import { recall, remember } from "./preferences.js";
import { asResult } from "./results.js";
import * as server from "./server.js";
import * as sounds from "./sounds.js";

const DRIFT_S = 0.25;
const SETTLE_MS = 400;
// The server lays out the cues as it does for a download, but only for the lines around the player.
const LINES_AHEAD = 40;
const LINES_OF_CONTEXT = 8;

const [audio, video, toggle] = ["audio", "video", "show-picture"].map(byId);
let covered = null; // the span of seconds that has cues
let timer = 0;
let requests = 0;

async function load() {
  const { current: transcript } = library;
  URL.revokeObjectURL(video.src);
  video.removeAttribute("src");
  video.load();
  video.replaceChildren();
  covered = null;
  draw();
  const file = transcript && !transcript.recordedHere && (await sounds.fileOf(transcript));
  if (!file || transcript !== library.current || file.type.startsWith("audio/")) return;
  video.src = URL.createObjectURL(file);
}

function draw() {
  const wanted = recall("picture") ?? true;
  toggle.hidden = !(video.readyState && video.videoWidth);
  toggle.setAttribute("aria-pressed", wanted);
  video.hidden = toggle.hidden || !wanted;
  keepInStep();
}

function keepInStep() {
  if (video.hidden || audio.paused) video.pause();
  else if (video.paused && !video.ended) video.play().catch(() => {}); // a pause has overtaken it
  if (video.hidden) return;
  const seconds = player.time();
  if (video.playbackRate !== audio.playbackRate) video.playbackRate = audio.playbackRate;
  const allowed = audio.paused ? 0.01 : DRIFT_S;
  if (!video.seeking && Math.abs(video.currentTime - Math.min(seconds, video.duration)) > allowed)
    video.currentTime = seconds;
  if (!(covered?.[0] <= seconds && seconds < covered[1])) drawSubtitles(seconds);
}

async function drawSubtitles(seconds) {
  const { current: transcript } = library;
  const { lines } = transcript;
  const request = ++requests;
  const first = Math.max(0, lines.findLastIndex(({ start }) => start <= seconds) - LINES_OF_CONTEXT);
  const last = first + LINES_OF_CONTEXT + LINES_AHEAD;
  covered = [first ? lines[first].start : 0, lines[last]?.start > seconds ? lines[last].start : Infinity];
  const result = asResult(transcript, lines.slice(Math.max(0, first - LINES_OF_CONTEXT), last + LINES_OF_CONTEXT));
  const cues = await server.render(result, "vtt").catch(() => new Blob(lineByLine(result)));
  if (request !== requests || transcript !== library.current) return;
  const element = document.createElement("track");
  element.src = URL.createObjectURL(cues.slice(0, cues.size, "text/vtt"));
  URL.revokeObjectURL(video.firstElementChild?.src);
  video.replaceChildren(element);
  element.track.mode = "showing";
}

// With the server gone, each line is a cue.
function lineByLine({ segments }) {
  const stamp = (seconds) => new Date(1000 * seconds).toISOString().slice(11, 23);
  const escaped = (text) => text.trim().replace(/[&<>\n]/g, (sign) => `&#${sign.charCodeAt(0)};`);
  return [
    "WEBVTT\n\n",
    ...segments.map(({ start, end, text }) => `${stamp(start)} --> ${stamp(end)}\n${escaped(text)}\n\n`),
  ];
}

video.onloadedmetadata = draw;
video.onseeked = keepInStep; // the player may have moved on meanwhile
video.onclick = player.toggle;
toggle.onclick = () => {
  remember("picture", video.hidden);
  draw();
};
for (const event of ["play", "pause", "ratechange"]) audio.addEventListener(event, keepInStep);
player.follow(keepInStep);

library.on("open", load);
sounds.onNewSound((transcript) => transcript === library.current && load());
library.onChangeOfCurrent(() => {
  clearTimeout(timer);
  timer = setTimeout(() => {
    covered = null;
    keepInStep();
  }, SETTLE_MS);
});
