import { ok, strictEqual } from 'node:assert';
import type { BankCall } from './units.ts';

/** A call as the bank hears of it. `runner` is the run of a node that made it. */
type Heard = BankCall & { runner: unknown };

/** The outside world of the orders. It hears of every attempt, also of those that a crash undoes. */
export class Bank {
  readonly #calls = new Map<string, Heard[]>();

  /** Gives the call's place among those of its order. */
  take(call: BankCall, runner: unknown): number {
    const calls = this.#calls.get(call.order.id) ?? [];
    this.#calls.set(call.order.id, calls);
    return calls.push({ ...call, runner });
  }

  /** `result` is that of a run that is done. */
  check(order: string, result: number | undefined): void {
    const calls = this.#calls.get(order) ?? [];
    const idsOf = (kind: BankCall['kind']) => new Set(calls.filter((it) => it.kind === kind).map(({ id }) => id)).size;
    for (const kind of ['charge', 'ship', 'refund'] as const)
      ok(idsOf(kind) <= 1, `the id of ${order}'s ${kind} changed`);
    if (result === undefined) ok(idsOf('refund') >= idsOf('charge'), `${order} failed, and its money was kept`);
    else strictEqual(`${idsOf('charge')} ${idsOf('refund')}`, '1 0', `${order} is done, and its money was not kept`);
    const ships = calls.filter(({ kind }) => kind === 'ship');
    const kept = new Set([...ships.map(({ serial }) => serial), ...(result === undefined ? [] : [result])]);
    ok(kept.size <= 1, `a kept step of ${order} ran again: its results were ${[...kept]}`);
    if (ships.length === 0) return;
    // A node that was frozen or cut off may still make an attempt that it had before another took over.
    const first = calls.indexOf(ships[0]!);
    const hasMovedOn = ({ runner }: Heard, at: number) =>
      ships.some((it) => it.runner === runner && calls.indexOf(it) < at);
    ok(
      !calls.some((it, at) => at > first && it.kind === 'charge' && hasMovedOn(it, at)),
      `a kept step of ${order} ran again`,
    );
  }

  checkIds(): void {
    const owners = new Map<string, string>();
    for (const { id, kind, order } of [...this.#calls.values()].flat()) {
      strictEqual(owners.get(id) ?? `${kind} ${order.id}`, `${kind} ${order.id}`, 'two steps share an id');
      owners.set(id, `${kind} ${order.id}`);
    }
  }
}
