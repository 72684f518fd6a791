// Messages that float over the page, so that they are seen however far it is scrolled.

import { byId, fromTemplate } from "./dom.js";

const SHOWN_MS = 12_000;

function show(listId, message, action) {
  const notice = fromTemplate("notice-template");
  const [text, button, closer] = notice.children;
  const close = () => {
    if (notice.contains(document.activeElement)) byId("main").focus({ preventScroll: true });
    notice.remove();
  };
  text.textContent = message;
  closer.onclick = close;
  if (action) {
    button.textContent = action.label;
    button.onclick = () => {
      close();
      action.run();
    };
  } else button.remove();
  byId(listId).replaceChildren(notice);
  return notice;
}

/** Show a problem until it is dismissed, or another takes its place. */
export const complain = (message) => show("problem", message);

export const clearProblem = () => byId("problem").replaceChildren();

/** Say for a while what was done. `action` is a button's `label`, and what it should `run`. */
export function inform(message, action) {
  const notice = show("news", message, action);
  setTimeout(() => notice.matches(":hover, :focus-within") || notice.remove(), SHOWN_MS);
  return notice;
}

export const clearNews = () => byId("news").replaceChildren();
