// Starting up: where the user left off, and the connection to the server. Each part of the page listens to the library.

// In this order, since the later ones act on what the earlier ones have drawn.
import "./history.js";
import { drawSheet } from "./sheet.js";
import { reveal } from "./lines.js";
import { cursor, setCursor } from "./cursor.js";
import "./review.js";
import "./speakers.js";
import "./picture.js";
import "./downloads.js";
import "./intake.js";

import { isBusy } from "./activity.js";
import { byId } from "./dom.js";
import * as library from "./library.js";
import { offer } from "./options.js";
import * as player from "./player.js";
import { recall, remember } from "./preferences.js";
import * as server from "./server.js";
import { drawShelf, eraseExpired } from "./shelf.js";
import { lineOf } from "./transcripts.js";

const RETRY_MS = 3000;

async function connect() {
  try {
    await server.fetchSettings();
  } catch (error) {
    byId("server").textContent = error.message;
    return setTimeout(connect, RETRY_MS);
  }
  offer();
  for (const button of document.querySelectorAll(".add button")) button.disabled = false;
  drawShelf(); // languages have names now
  drawSheet();
}

async function resume() {
  const place = recall("place");
  const last = library.kept().find(({ id }) => id === place?.id);
  await library.open(last ?? library.kept().at(-1) ?? null);
  if (!last || last !== library.current) return;
  if (place.seconds) player.seek(place.seconds, false);
  if (!lineOf(last, place.cursor.key) || place.cursor.key === last.lines[0].key) return;
  setCursor(place.cursor);
  reveal(place.cursor);
}

const rememberPlace = () =>
  library.current && remember("place", { id: library.current.id, seconds: player.time(), cursor });

for (const button of document.querySelectorAll("dialog .cancel"))
  button.onclick = () => button.closest("dialog").close();

addEventListener("beforeunload", (event) => {
  if (isBusy() || library.hasUnsaved()) event.preventDefault();
});

history.scrollRestoration = "manual";
await library.ready;
eraseExpired();
drawShelf();
await resume();
library.on("open", rememberPlace);
for (const event of ["pagehide", "visibilitychange"]) addEventListener(event, rememberPlace);
connect();
