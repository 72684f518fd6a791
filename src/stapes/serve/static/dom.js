// Small helpers. Text only ever enters the page through textContent, and the server's policy enforces that.

export const byId = (id) => document.getElementById(id);

export const fromTemplate = (id) => byId(id).content.firstElementChild.cloneNode(true);

export function clock(seconds) {
  const whole = Math.floor(seconds);
  const two = (number) => String(number).padStart(2, "0");
  const minutes =
    whole >= 3600 ? `${Math.floor(whole / 3600)}:${two(Math.floor(whole / 60) % 60)}` : Math.floor(whole / 60);
  return `${minutes}:${two(whole % 60)}`;
}

/** As `clock`, to a tenth of a second. */
export function fineClock(seconds) {
  const tenths = Math.round(10 * seconds);
  return `${clock(tenths / 10)}.${tenths % 10}`;
}

export const stemOf = (name) => name.replace(/(?<=.)\.[^.]*$/, "");

export const plural = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

/** Tell a screen reader. */
export function announce(message) {
  byId("announcer").textContent = message;
}

/** Set an element's text only if it differs, since that lays the page out again and wakes screen readers. */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/** Make a button look and sound unavailable. Unlike `disabled`, this lets it keep the focus. */
export const setAvailable = (button, available) => button.setAttribute("aria-disabled", !available);

/** Return a key's name, such as "n", "Enter" or "Ctrl+Shift+z". ⌘ counts as Ctrl. */
export function keyName({ key = "", code, ctrlKey, metaKey, shiftKey, altKey }) {
  const isSign = /^[!-@[-`{-~]$/.test(key); // which a layout may put behind Shift or AltGr
  if (isSign && !metaKey && !(ctrlKey && !altKey)) return key;
  // With Cyrillic or Greek letters, a key is known by its place.
  const name = key.length > 1 ? key : (/^[ -~]$/.test(key) ? key : code.replace("Key", "")).toLowerCase();
  return [(ctrlKey || metaKey) && "Ctrl", altKey && "Alt", shiftKey && "Shift", name].filter(Boolean).join("+");
}

/** Return a listener that runs what `actions` has under a key's name. */
export const onKeys = (actions) => (event) => {
  const action = actions[keyName(event)];
  if (!action || event.isComposing || event.defaultPrevented) return;
  event.preventDefault();
  action();
};

/** Let a button open a file input, and hand over what is chosen. */
export function onChosen(button, input, take) {
  button.onclick = () => input.click();
  input.onchange = () => {
    if (input.files.length) take([...input.files]);
    input.value = "";
  };
}

export function download(blob, name) {
  const link = Object.assign(document.createElement("a"), { href: URL.createObjectURL(blob), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}
