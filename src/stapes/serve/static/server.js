// Everything that is asked of the server. Addresses are relative, so the page also works under a proxy's path.

import { byId } from "./dom.js";

const UNREACHABLE = "The server cannot be reached.";
const KEY_ITEM = "stapes key";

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

async function request(path, init = {}) {
  for (;;) {
    const response = await fetch(path, { ...init, headers: authorization() }).catch(() => {
      throw new Error(UNREACHABLE);
    });
    if (response.ok) return response;
    if (response.status !== 401) throw failure(response.status, await response.text());
    await askForKey();
  }
}

export const settings = async () => (await request("page/settings")).json();

/** A transcript in one of the server's formats. */
export async function render(result, format) {
  return (await request(`page/render/${format}`, { method: "POST", body: JSON.stringify(result) })).blob();
}

/** Upload a form, and give each event to `onEvent`. While the server is busy, this waits and tries again. */
export async function transcribe(form, signal, onEvent) {
  for (;;) {
    signal.throwIfAborted();
    const { status, responseText } = await upload(form, signal, onEvent);
    if (status === 200) return;
    if (status === 401) await askForKey();
    else if (status === 429) await new Promise((resolve) => setTimeout(resolve, 3000));
    else throw failure(status, responseText);
  }
}

// Not fetch, which tells nothing of an upload's progress.
function upload(form, signal, onEvent) {
  return new Promise((resolve, reject) => {
    const xhr = new XMLHttpRequest();
    let taken = 0;
    const takeEvents = () => {
      if (xhr.status !== 200) return;
      const blocks = xhr.responseText.slice(taken).split("\n\n").slice(0, -1);
      for (const block of blocks) {
        taken += block.length + 2;
        if (block.startsWith("data: ")) onEvent(JSON.parse(block.slice("data: ".length)));
      }
    };
    xhr.open("POST", "page/transcribe");
    for (const header of Object.entries(authorization())) xhr.setRequestHeader(...header);
    xhr.upload.onprogress = ({ loaded, total }) => onEvent({ type: "upload", done: loaded, total });
    xhr.onprogress = takeEvents;
    xhr.onload = () => {
      takeEvents();
      resolve(xhr);
    };
    xhr.onerror = () => reject(new Error(taken ? "The connection to the server was lost." : UNREACHABLE));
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
