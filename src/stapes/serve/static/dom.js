// Small helpers. Text only ever enters the page through textContent, and the server's policy enforces that.

export const byId = (id) => document.getElementById(id);

export const fromTemplate = (id) => byId(id).content.firstElementChild.cloneNode(true);

export function clock(seconds) {
  const whole = Math.floor(seconds);
  const two = (number) => String(number).padStart(2, "0");
  const minutes = whole >= 3600 ? `${Math.floor(whole / 3600)}:${two(Math.floor(whole / 60) % 60)}` : Math.floor(whole / 60);
  return `${minutes}:${two(whole % 60)}`;
}

export const plural = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

/** Tell a screen reader. */
export function announce(message) {
  byId("announcer").textContent = message;
}

/** Show a problem that belongs to no transcript. An empty message clears it. */
export function complain(message) {
  byId("problem").textContent = message;
  if (message) byId("problem").scrollIntoView({ block: "nearest" });
}

export function download(blob, name) {
  const link = Object.assign(document.createElement("a"), { href: URL.createObjectURL(blob), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}
