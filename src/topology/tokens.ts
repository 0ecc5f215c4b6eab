import type { Scopes } from '../base/world.ts';
import type { Topology } from './topology.ts';

/** The entry of the topology's `values` that lists tokens. It holds no token's key. */
export const tokensKey = 'tokens';

/** The entry that a restore sets: tokens made before this time, in epoch milliseconds, work only if they are listed. */
export const voidBeforeKey = 'tokensVoidBeforeMs';

/** The list travels in the topology, and must leave room there for revocations. */
export const activeTokensMax = 200;
export const activeTokensBytesMax = 32 * 1024;

export interface TokenRecord {
  readonly id: string;
  readonly name: string;
  /** Names the secret that it was made from, and so falls with. Empty where that is not known. */
  readonly secret: string;
  /** Epoch milliseconds. `null` for a token that was not listed until it was revoked. */
  readonly createdMs: number | null;
  readonly isRevoked: boolean;
  /** For people. Nodes go by what the token itself says. */
  readonly untilMs?: number;
  readonly scopes?: Scopes;
}

export function tokensIn({ values }: Topology): readonly TokenRecord[] | undefined {
  return values.get(tokensKey) as readonly TokenRecord[] | undefined;
}

export function revokedIn(topology: Topology): string[] {
  return (tokensIn(topology) ?? []).filter(({ isRevoked }) => isRevoked).map(({ id }) => id);
}

export function voidBeforeIn({ values }: Topology): number {
  return (values.get(voidBeforeKey) as number | undefined) ?? 0;
}

/**
 * A cluster's list with another's records added. A token that either has revoked is revoked. Those that the list has no
 * room for go on working unlisted.
 */
export function mergeTokens(own: readonly TokenRecord[], others: readonly TokenRecord[]): TokenRecord[] {
  const byId = new Map(own.map((record) => [record.id, record]));
  for (const record of others) {
    const known = byId.get(record.id);
    if (record.isRevoked) byId.set(record.id, { ...(known ?? record), isRevoked: true });
  }
  const active = [...byId.values()].filter(({ isRevoked }) => !isRevoked);
  const names = new Set(active.map(({ name }) => name));
  for (const record of others
    .filter(({ id }) => !byId.has(id))
    .slice(0, Math.max(0, activeTokensMax - active.length))) {
    // A name must stand for one token, or revoking by name would leave the other.
    const isTaken = record.name !== '' && names.has(record.name);
    byId.set(record.id, isTaken ? { ...record, name: `${record.name}.${record.id.slice(-8)}` } : record);
  }
  return [...byId.values()];
}
