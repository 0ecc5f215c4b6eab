import { createHmac, timingSafeEqual } from 'node:crypto';

/** A super node's word that an id was this member's at that time. With it the member enters a group that is rebuilding. */
export interface Ticket {
  /** On the wall clock. It only decides between two members that have both had the id. */
  readonly atMs: number;
  readonly seal: Uint8Array;
}

interface Holder {
  readonly id: string;
  readonly claim: string;
}

export const sealBytes = 16;

export function issueTicket(secrets: readonly string[], holder: Holder, atMs: number): Ticket {
  return { atMs, seal: sealOf(secrets[0]!, holder, atMs) };
}

export function isGenuine(secrets: readonly string[], holder: Holder, { atMs, seal }: Ticket): boolean {
  return secrets.some((secret) => timingSafeEqual(sealOf(secret, holder, atMs), seal));
}

function sealOf(secret: string, { id, claim }: Holder, atMs: number): Uint8Array {
  return createHmac('sha256', secret).update(`slotmesh ticket ${atMs} ${id} ${claim}`).digest().subarray(0, sealBytes);
}
