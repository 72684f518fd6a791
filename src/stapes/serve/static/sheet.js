// The open transcript's heading, and how it stands.

import * as activity from "./activity.js";
import { byId, setText } from "./dom.js";
import * as library from "./library.js";
import { offered } from "./server.js";
import { statusOf } from "./shelf.js";
import * as sounds from "./sounds.js";

let hasFile = false;

export function drawSheet() {
  const transcript = library.current;
  const recording = !byId("live").hidden;
  byId("sheet").hidden = !transcript || recording;
  byId("welcome").hidden = Boolean(transcript) || recording;
  if (!transcript) return;
  const doing = activity.activityOf(transcript);
  const texts = {
    title: transcript.name,
    facts: statusOf(transcript),
    failure: transcript.error,
    warnings: transcript.warnings.join("\n"),
    again: transcript.lines.length || transcript.summary ? "Transcribe again" : "Transcribe",
  };
  for (const [id, text] of Object.entries(texts)) setText(byId(id), text);
  const shown = { stop: doing, progress: doing, again: !doing && hasFile && offered.models };
  for (const [id, visible] of Object.entries(shown)) byId(id).hidden = !visible;
  if (doing?.share) byId("progress").value = doing.share;
  else byId("progress").removeAttribute("value");
}

async function lookForFile(transcript) {
  if (!transcript || transcript !== library.current) return;
  const file = await sounds.fileOf(transcript);
  if (transcript === library.current) hasFile = Boolean(file);
  drawSheet();
}

library.on("open", () => {
  document.title = library.current ? `${library.current.name} – stapes` : "stapes";
  hasFile = false;
  drawSheet();
  lookForFile(library.current);
});
library.onChangeOfCurrent(drawSheet);
activity.onActivity(drawSheet);
sounds.onNewSound(lookForFile);

byId("stop").onclick = () => {
  activity.stop(library.current);
  byId("main").focus({ preventScroll: true });
};

// What is scrolled into view must clear the bars that stick to the top and the bottom.
for (const id of ["top-bar", "dock"]) {
  const measure = () => document.documentElement.style.setProperty(`--${id}-height`, `${byId(id).offsetHeight}px`);
  new ResizeObserver(measure).observe(byId(id));
}
