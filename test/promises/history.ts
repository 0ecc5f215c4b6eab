import { ok } from 'node:assert';

/** One call as its caller saw it, in true time. */
export interface Operation {
  readonly op: string;
  readonly client: number;
  readonly kind: 'append' | 'read';
  readonly startMs: number;
  endMs: number;
  outcome: 'applied' | 'not-applied' | 'unknown';
  /** The length of the log that it saw, its own entry included. */
  length?: number;
  /** It went in order with its client's events. A `get` does not. */
  readonly isEvent: boolean;
}

/**
 * Checks that one key's history is linearizable. The final log fixes the order of the appends and each read names its
 * place among them, so no search is needed: that one order must agree with true time and with each client's order.
 * `operations` are in the order in which they started.
 */
export function checkLinearizable(key: string, operations: readonly Operation[], log: readonly string[]): void {
  const claim = (holds: boolean, fault: string): void => ok(holds, `key ${key}: ${fault}`);
  const places = new Map(log.map((op, index) => [op, index + 1]));
  claim(places.size === log.length, `an append was applied twice: ${log}`);
  const known = new Set(operations.map(({ op }) => op));
  for (const op of log) claim(known.has(op), `nobody appended ${op}`);

  const placed: [Operation, number][] = [];
  for (const operation of operations) {
    const { op, kind, outcome, length } = operation;
    const place = places.get(op);
    if (kind === 'read') {
      if (length === undefined) continue;
      claim(length <= log.length, `${op} read entries that were lost`);
      placed.push([operation, length + 0.5]);
      continue;
    }
    claim(outcome !== 'applied' || place !== undefined, `${op} was acknowledged and is lost`);
    claim(outcome !== 'not-applied' || place === undefined, `${op} was applied though its caller was told otherwise`);
    claim(length === undefined || length === place, `${op} was told ${length} and stands at ${place}`);
    if (place !== undefined) placed.push([operation, place]);
  }

  for (const [index, [first, firstPlace]] of placed.entries()) {
    // An append that `send` acknowledged may still wait in a mailbox, where other events queue behind it but a `get` does not.
    const endedMs = first.outcome === 'applied' ? first.endMs : Number.POSITIVE_INFINITY;
    for (const [second, secondPlace] of placed.slice(index + 1)) {
      const followsInTime = endedMs < second.startMs && (second.isEvent || first.length !== undefined);
      const followsInClient = first.client === second.client && first.isEvent && second.isEvent;
      if (followsInTime || followsInClient) claim(firstPlace <= secondPlace, `${second.op} came before ${first.op}`);
      if (second.kind === 'append' && first.kind === 'read' && first.endMs < second.startMs) {
        claim(firstPlace < secondPlace, `${first.op} read ${second.op} before it was sent`);
      }
    }
  }
}
