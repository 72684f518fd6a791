// Everything that is asked of the server. Addresses are relative, so the page also works under a proxy's path.

import { byId } from "./dom.js";

const UNREACHABLE = "The server cannot be reached.";
const LOST = "The connection to the server was lost.";
const KEY_ITEM = "stapes key";
const BUSY_WAIT_MS = 3000;

/** What the server offers. It is empty until the server has answered. */
export const offered = {};

let key = "";
let asking = null;
try {
  key = sessionStorage.getItem(KEY_ITEM) ?? "";
} catch {
  // A browser that blocks storage asks for the key at each visit.
}

const authorization = () => (key ? { Authorization: `Bearer ${key}` } : {});

function askForKey() {
  asking ??= new Promise((resolve) => {
    const dialog = byId("key-dialog");
    const form = dialog.querySelector("form");
    byId("key-problem").textContent = key ? "The server does not know that key." : "";
    dialog.onclose = () => asking && !dialog.open && dialog.showModal(); // nothing works without it
    form.onsubmit = (event) => {
      event.preventDefault();
      key = form.elements.key.value.trim();
      asking = null;
      form.reset();
      dialog.close();
      resolve();
      sessionStorage.setItem(KEY_ITEM, key);
    };
    dialog.showModal();
  });
  return asking;
}

function failure(status, body) {
  try {
    return new Error(JSON.parse(body).error.message);
  } catch {
    return new Error(`The server answered with status ${status}.`);
  }
}

const pause = () => new Promise((resolve) => setTimeout(resolve, BUSY_WAIT_MS));

/** With `waits`, a server that is busy is asked again. */
async function request(path, init = {}, waits = false) {
  for (;;) {
    const response = await fetch(path, { ...init, headers: { ...init.headers, ...authorization() } }).catch(() => {
      throw new Error(UNREACHABLE);
    });
    if (response.ok) return response;
    if (response.status === 401) await askForKey();
    else if (response.status === 429 && waits) await pause();
    else throw failure(response.status, await response.text());
  }
}

const named = (body, name) => ({
  method: "POST",
  body,
  headers: { "Stapes-Name": encodeURIComponent(name.toWellFormed()) },
});

function lost() {
  throw new Error(LOST);
}

/** Throws if the server would refuse the file for its size, which spares the upload. */
function formOf(file, fields) {
  if (file.size > offered.max_upload_bytes) {
    throw new Error(`The file is larger than this server's limit of ${offered.max_upload_bytes / 1e6} MB.`);
  }
  const form = new FormData();
  for (const field of Object.entries(fields)) form.append(...field);
  form.append("file", file);
  return form;
}

export const fetchSettings = async () => Object.assign(offered, await (await request("page/settings")).json());

/** Return a transcript in one of the server's formats. A document is headed by `title`. */
export async function render(result, format, title = "") {
  return (await request(`page/render/${format}`, named(JSON.stringify(result), title))).blob().catch(lost);
}

/** Return the `segments`, `summary` and `warnings` of a saved transcript. */
export async function read(file) {
  const content = await file.arrayBuffer().catch(() => {
    throw new Error("The file was moved, changed or deleted before it was read.");
  });
  return (await request("page/read", named(content, file.name), true)).json().catch(lost);
}

/** Return a copy of a recording's sound that any browser can play and seek. */
export async function playback(file, dialogue) {
  return (await request("page/playback", { method: "POST", body: formOf(file, { dialogue }) }, true))
    .blob()
    .catch(lost);
}

/** Upload a recording, and give the events to `onEvents` as they come. While the server is busy, this waits. */
export async function transcribe(file, fields, signal, onEvents) {
  for (;;) {
    signal.throwIfAborted();
    const { status, responseText } = await upload(formOf(file, fields), signal, onEvents);
    if (status === 200) return;
    if (status === 401) await askForKey();
    else if (status === 429) await pause();
    else throw failure(status, responseText);
  }
}

// Not fetch, which tells nothing of an upload's progress.
function upload(form, signal, onEvents) {
  return new Promise((resolve, reject) => {
    const xhr = new XMLHttpRequest();
    let taken = 0;
    const takeEvents = () => {
      if (xhr.status !== 200) return;
      const blocks = xhr.responseText.slice(taken).split("\n\n").slice(0, -1);
      for (const block of blocks) taken += block.length + 2;
      onEvents(
        blocks.filter((block) => block.startsWith("data: ")).map((block) => JSON.parse(block.slice("data: ".length))),
      );
    };
    xhr.open("POST", "page/transcribe");
    for (const header of Object.entries(authorization())) xhr.setRequestHeader(...header);
    xhr.upload.onprogress = ({ loaded, total }) => onEvents([{ type: "upload", done: loaded, total }]);
    xhr.onprogress = takeEvents;
    xhr.onload = () => {
      takeEvents();
      resolve(xhr);
    };
    xhr.onerror = () => reject(new Error(taken ? LOST : UNREACHABLE));
    xhr.onabort = () => reject(signal.reason);
    signal.onabort = () => xhr.abort();
    xhr.send(form);
  });
}

export function openRealtime() {
  const address = new URL("v1/realtime", location.href);
  address.protocol = address.protocol.replace("http", "ws");
  const token = key.replace(/[^\w.-]/g, (sign) => `%${sign.charCodeAt(0).toString(16)}`);
  return new WebSocket(address, key ? ["realtime", `openai-insecure-api-key.${token}`] : ["realtime"]);
}
