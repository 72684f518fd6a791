// Messages between this page's tabs. They are handled one at a time, in the order in which they came.

const channel = new BroadcastChannel("stapes 2");
const handlers = new Map();
let handled = Promise.resolve();

export const tell = (type, data) => channel.postMessage({ type, data });

export const hear = (type, handler) => handlers.set(type, handler);

channel.onmessage = ({ data: { type, data } }) => {
  handled = handled.then(() => handlers.get(type)?.(data)).catch(reportError);
};
