/** What a `Prefer` header (RFC 7240) asks for. Preferences that mean nothing here are passed over, as it demands. */
export interface Preferences {
  readonly respondsAsync: boolean;
  readonly waitMs: number | undefined;
}

/** Nearly three hours. A longer wait is cut to it. */
const waitSecondsMax = 9999;

const none: Preferences = { respondsAsync: false, waitMs: undefined };

/** One of the list's items. A comma within quotes does not end it. */
const item = /(?:"(?:[^"\\]|\\.)*"?|[^",])+/g;
const nameAndValue = /^\s*(?<name>[^\s=;]+)\s*(?:=\s*"?(?<value>[^\s";]*))?/;

export function preferencesOf(header: string | string[] | undefined): Preferences {
  if (header === undefined) return none;
  const values = new Map<string, string>();
  // Of two with one name, the first counts.
  for (const text of (String(header).match(item) ?? []).reverse()) {
    const { name = '', value = '' } = nameAndValue.exec(text)?.groups ?? {};
    values.set(name.toLowerCase(), value);
  }
  const wait = values.get('wait') ?? '';
  const seconds = /^\d+$/.test(wait) ? Math.min(Number(wait), waitSecondsMax) : 0;
  return { respondsAsync: values.has('respond-async'), waitMs: seconds > 0 ? seconds * 1000 : undefined };
}
