// An owner's part in erasing keys. Any step fails with `REFUSED` if a slot moves under it, and is then made again.
import { SlotmeshError } from '../../base/errors.ts';
import { type Cancel, sleep } from '../../base/world.ts';
import type { Connection } from '../../wire/connection.ts';
import type { Entry } from '../../wire/entry.ts';
import {
  type ErasedCounts,
  type ErasureCalls,
  type ErasureSteps,
  encodeKeyTag,
  keyTagOf,
  noneErased,
} from '../../wire/erasure.ts';
import { partitionOf } from '../../wire/partitions.ts';
import { emptyTrash, walkRows, writeInSlot } from '../admin/row-walks.ts';
import type { Routing } from '../execute/routing.ts';
import type { Owners } from '../owners.ts';
import { namesKey } from '../tables/dead-letters.ts';
import { sourceOfIdRow } from '../tables/idempotency.ts';
import type { Outbox } from '../tables/outbox.ts';
import { Table } from '../tables/rows.ts';
import { abandonUploads, eraseMail, eraseOutcomes, eraseStates, type OwnSlotParts } from './own-slot.ts';
import { Scope } from './scope.ts';

/** How long outboxes, or another owner, are waited for. Clients' events for the key are held back meanwhile. */
const waitMs = 5000;
const drainPollMs = 5;

export interface ErasureParts extends OwnSlotParts {
  readonly slotCount: number;
  readonly routing: Routing;
  readonly outbox: Outbox;
  connect(address: string): Connection<unknown>;
  readonly owners: Owners;
}

export function erasureCalls(parts: ErasureParts): ErasureCalls & ErasureSteps {
  const { clock, code, storage, loop, served, routing, fences, outbox, topics, idempotency, deadLetters } = parts;
  const scopeOf = (slot: number, units: readonly string[] | undefined): Scope | Promise<Scope> => {
    served.require(slot);
    return code.whenCurrent(() => new Scope(routing, units));
  };

  /** By the key's tag: what tries that failed have removed, which the next would not find. */
  const unfinished = new Map<number, ErasedCounts>();

  /** Resolves only if every slot has had the step. */
  async function askOwners<Answer extends { slots: number[] }>(
    ask: (owner: Connection<ErasureSteps>) => Promise<Answer>,
  ): Promise<Answer[]> {
    const addresses = new Set(parts.owners.addresses);
    if (addresses.has('')) throw new SlotmeshError('REFUSED', 'some slots have no live owner');
    // Connections of their own, since a node that does not answer is hung up on.
    const owners = [...addresses].map((address) => parts.connect(address) as Connection<ErasureSteps>);
    const hangUp = (): void => {
      for (const owner of owners) owner.close();
    };
    const cancel = clock.after(2 * waitMs, hangUp);
    try {
      const answers = await Promise.all(owners.map(ask));
      if (new Set(answers.flatMap(({ slots }) => slots)).size === parts.slotCount) return answers;
      throw new SlotmeshError('REFUSED', 'slots are moving');
    } catch (error) {
      // Another node's trouble must not pass for this one's.
      throw error instanceof SlotmeshError ? new SlotmeshError('REFUSED', error.message, 'unknown') : error;
    } finally {
      cancel();
      hangUp();
    }
  }

  /** Gives the outbox's last number as of the call. */
  async function drained(): Promise<number> {
    const [last, untilMs] = [outbox.lastNumber, clock.now() + waitMs];
    while (!outbox.hasDelivered(last)) {
      if (clock.now() > untilMs) throw new SlotmeshError('REFUSED', 'an outbox has a backlog of emitted events');
      await sleep(clock, drainPollMs);
    }
    return last;
  }

  return {
    async eraseKey({ slot, key, units }) {
      const scope = await scopeOf(slot, units);
      const counts = unfinished.get(keyTagOf(key)) ?? noneErased();
      const erasure = { slot, key, scope, counts };
      unfinished.set(keyTagOf(key), counts);
      if (parts.owners.addresses.includes('')) throw new SlotmeshError('REFUSED', 'some slots have no live owner');
      const opening = served.openingOf(slot);
      let lift: Cancel | undefined;
      let answers: Awaited<ReturnType<ErasureSteps['drainOutbox']>>[];
      try {
        await writeInSlot(parts, slot, (batch) => {
          lift = fences.raise({ key, scope, onErased: () => counts.events++ });
          eraseMail(parts, batch, erasure);
        });
        await eraseStates(parts, erasure);
        // This outbox first, so that the others' topics hold all of the key's publications when they answer.
        await drained();
        answers = await askOwners((owner) => owner.call('drainOutbox', { key, units }));
        // Only now, since dead letters and reports may have been on their way too.
        await eraseOutcomes(parts, erasure);
      } finally {
        lift?.();
      }
      await abandonUploads(parts, slot);
      await emptyTrash(parts, slot);
      // A slot that was away in between had no fence.
      await writeInSlot(parts, slot, () => {
        if (served.openingOf(slot) !== opening) throw new SlotmeshError('REFUSED', `slot ${slot} has moved`);
      });
      unfinished.delete(keyTagOf(key));
      return { counts, partitions: answers.flatMap(({ partitions }) => partitions) };
    },

    async drainOutbox({ key, units }) {
      const before = [...served.slots];
      const scope = await code.whenCurrent(() => new Scope(routing, units));
      const detach = (event: Entry): Entry => scope.detached(event, key);
      // Now, while the key's fence is up: later, such an event could be of a run that has started since.
      await loop.write((batch) => {
        parts.mailboxes.retrace(batch, detach);
        parts.running.retrace(detach);
      });
      const last = await drained();
      return loop.write((batch) => {
        if (!outbox.hasDelivered(last)) throw new SlotmeshError('REFUSED', 'slots are moving');
        const slots = before.filter(served.has);
        outbox.dropDelivered(batch, served.slots, storage.lowWatermarks());
        return { slots, partitions: topics.ends(partitionOf(key)) };
      });
    },

    async erasePublications({ slot, name, ends, units, after = 0 }) {
      const scope = await scopeOf(slot, units);
      return writeInSlot(parts, slot, (batch) => topics.erase(batch, slot, name, after, ends, (it) => scope.has(it)));
    },

    async eraseTraces({ slot, keys, units }) {
      const scope = await scopeOf(slot, units);
      const tags = new Set(keys.map(keyTagOf));
      let count = 0;
      await walkRows(
        parts,
        { slot, table: Table.once },
        (row) => {
          const source = sourceOfIdRow(row, tags);
          return source !== undefined && scope.touches(source);
        },
        (batch, { name }) => {
          if (idempotency.eraseReport(batch, slot, name)) count++;
        },
      );
      await walkRows(
        parts,
        { slot, table: Table.letter },
        (row) => namesKey(row, keys, scope),
        (batch, { name }) => deadLetters.forgetCaller(batch, slot, name),
      );
      // What it has seen, or not seen, must be committed.
      await loop.read(slot, () => served.require(slot));
      return count;
    },

    async eraseNotes({ tags }) {
      await askOwners((owner) => owner.call('redactNotes', { tags }));
    },

    // It moves every slot, so a copy that has missed this step, or any before it, cannot pass for one that is in sync.
    redactNotes: ({ tags }) =>
      loop.write((batch) => {
        batch.redactNotes(served.slots, tags.map(encodeKeyTag));
        return { slots: [...served.slots] };
      }),
  };
}
