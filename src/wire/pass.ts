// A pass stands in for a token where the token itself must not go: in a link, and in a browser's storage. It expires,
// and is worthless once its token is revoked or has expired. The page shows the whole cluster, so a token with scopes
// gives no pass.
import { createHmac, timingSafeEqual } from 'node:crypto';
import type { Keyring } from './keyring.ts';
import { newToken, unscopedLabelPattern } from './token.ts';

export const passLifeMs = {
  /** Long enough to click, and soon worthless wherever the link was left. */
  link: 10 * 60_000,
  /** A working day. */
  session: 12 * 3_600_000,
  /** Enough for a repair. A tab that is left open does not keep the power to change state. */
  adminSession: 3_600_000,
} as const;

type Use = 'link' | 'session';

/** Whom a pass stands for: a token, or an administrator. */
export interface Holder {
  readonly label: string;
  readonly key: Buffer;
  /** The administrator's name, for the log. */
  readonly admin?: string;
}

const passShape = new RegExp(
  String.raw`^(?<label>${unscopedLabelPattern})\.(?<until>\d{1,12})\.(?<seal>[\w-]{22})(?:\.(?<name>[\w-]+))?$`,
);

/** It has a token's id, by which it can be revoked, but a key that no token gives. */
export function newAdmin(secret: string, name: string): Holder {
  return adminOf(secret, newToken(secret).label, name);
}

export function makePass(holder: Holder, use: Use, wallMs: number): string {
  const { label, admin } = holder;
  const until = String(Math.floor((wallMs + passLifeMs[admin && use === 'session' ? 'adminSession' : use]) / 1000));
  return `${label}.${until}.${sealOf(holder, use, until)}${admin ? `.${Buffer.from(admin).toString('base64url')}` : ''}`;
}

/** The holder of a pass that is genuine, made for this use, and still good. */
export function readPass(keys: Keyring, use: Use, pass: string, wallMs: number): Holder | undefined {
  const { label, until, seal, name } = passShape.exec(pass)?.groups ?? {};
  if (!label || !until || !seal || Number(until) * 1000 < wallMs) return undefined;
  let holders: Holder[] = keys.tokensOf(label);
  if (name && holders.length > 0) {
    holders = keys.secrets.map((secret) => adminOf(secret, label, Buffer.from(name, 'base64url').toString()));
  }
  return holders.find((holder) => timingSafeEqual(Buffer.from(sealOf(holder, use, until)), Buffer.from(seal)));
}

/** Opens the dashboard at `url` for a few minutes from now. A browser sends a fragment to no server, nor in a Referer. */
export function dashboardLink(url: string, holder: Holder): string {
  return new URL(`#pass=${makePass(holder, 'link', Date.now())}`, url).href;
}

function adminOf(secret: string, label: string, admin: string): Holder {
  return { label, admin, key: createHmac('sha256', secret).update(`slotmesh admin ${label} ${admin}`).digest() };
}

function sealOf({ key }: Holder, use: Use, until: string): string {
  return createHmac('sha256', key).update(`slotmesh ${use} ${until}`).digest().toString('base64url', 0, 16);
}
