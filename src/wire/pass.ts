// A pass stands in for a token where the token itself must not go: in a link, and in a browser's storage. It expires,
// and is worthless once its token is revoked.
import { createHmac, timingSafeEqual } from 'node:crypto';
import type { Keyring } from './keyring.ts';
import { type Credential, tokenIdPattern } from './token.ts';

export const passLifeMs = {
  /** Long enough to click, and soon worthless wherever the link was left. */
  link: 10 * 60_000,
  /** A working day. */
  session: 12 * 3_600_000,
} as const;

type Use = keyof typeof passLifeMs;

const passShape = new RegExp(String.raw`^(?<id>${tokenIdPattern})\.(?<until>\d{1,12})\.(?<seal>[\w-]{22})$`);

export function makePass(token: Credential, use: Use, wallMs: number): string {
  const until = String(Math.floor((wallMs + passLifeMs[use]) / 1000));
  return `${token.id}.${until}.${sealOf(token, use, until)}`;
}

/** The token behind a pass that is genuine, made for this use, and still good. */
export function readPass(keys: Keyring, use: Use, pass: string, wallMs: number): Credential | undefined {
  const { id, until, seal } = passShape.exec(pass)?.groups ?? {};
  if (!id || !until || !seal || Number(until) * 1000 < wallMs) return undefined;
  return keys.tokensOf(id).find((token) => timingSafeEqual(Buffer.from(sealOf(token, use, until)), Buffer.from(seal)));
}

/** Opens the dashboard at `url` for a few minutes from now. A browser sends a fragment to no server, nor in a Referer. */
export function dashboardLink(url: string, token: Credential): string {
  return new URL(`#pass=${makePass(token, 'link', Date.now())}`, url).href;
}

function sealOf({ key }: Credential, use: Use, until: string): string {
  return createHmac('sha256', key).update(`slotmesh ${use} ${until}`).digest().toString('base64url', 0, 16);
}
