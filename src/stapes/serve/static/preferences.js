// Small things that a reload should not change. Each tab has its own, and a new tab takes the latest.

const STORAGES = ["sessionStorage", "localStorage"];

export function recall(name) {
  try {
    return JSON.parse(STORAGES.map((storage) => window[storage].getItem(`stapes ${name}`)).find(Boolean) ?? null);
  } catch {
    return null; // the browser blocks storage
  }
}

export function remember(name, value) {
  try {
    for (const storage of STORAGES) window[storage].setItem(`stapes ${name}`, JSON.stringify(value));
  } catch {
    // The library says so when storage is blocked.
  }
}
