// The browser's credential. Unlike a cookie, local storage is for one scheme, host and port, and is never sent by itself.

/** By path, because one proxy may serve several clusters. */
const storageKey = `slotmesh session ${location.pathname}`;

/** Stands in where the browser refuses storage, for as long as the page lives. */
let unstored: string | undefined;

export function sessionPass(): string | undefined {
  try {
    return unstored ?? localStorage.getItem(storageKey) ?? undefined;
  } catch {
    return undefined;
  }
}

export function keepSession(pass: string): void {
  try {
    localStorage.setItem(storageKey, pass);
    unstored = undefined;
  } catch {
    unstored = pass;
  }
}

/** The pass of the link that opened the page, which this removes from the address bar and the tab's history. */
export function takeLinkPass(): string | undefined {
  const pass = /^#pass=([\w.-]*)/.exec(location.hash)?.[1];
  if (pass !== undefined) history.replaceState(null, '', location.pathname);
  return pass;
}

/** Calls back when another tab opens a link. */
export function onNewPass(listener: () => void): void {
  addEventListener('storage', ({ key }) => (key === storageKey || key === null) && listener());
}
