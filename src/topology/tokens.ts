import type { Topology } from './topology.ts';

/** The entry of the topology's `values` that lists tokens. It holds no token's key. */
export const tokensKey = 'tokens';

export interface TokenRecord {
  readonly id: string;
  readonly name: string;
  /** Names the secret that it was made from, and so falls with. Empty where that is not known. */
  readonly secret: string;
  /** Epoch milliseconds. `null` for a token that was not listed until it was revoked. */
  readonly createdMs: number | null;
  readonly isRevoked: boolean;
}

export function tokensIn({ values }: Topology): readonly TokenRecord[] | undefined {
  return values.get(tokensKey) as readonly TokenRecord[] | undefined;
}

export function revokedIn(topology: Topology): string[] {
  return (tokensIn(topology) ?? []).filter(({ isRevoked }) => isRevoked).map(({ id }) => id);
}
