import { keyOf } from '../app/event.ts';
import { decode } from '../base/codec.ts';
import { failureOf, SlotmeshError } from '../base/errors.ts';
import { slotOf } from '../base/hash.ts';
import { Reader } from '../base/reader.ts';
import { Arrival } from '../container/arrival.ts';
import type { Surroundings } from '../container/surroundings.ts';
import { type KeyCalls, type KeySlot, keySlotsMax } from '../wire/calls.ts';
import { spellingOf } from '../wire/entry.ts';
import type { Engine } from './engine.ts';
import { Validation } from './validation.ts';

/** Names the slots of events for a client that cannot work them out. It runs their schemas, and commits nothing. */
export function keyCalls({ around, container, gate }: Engine): KeyCalls {
  const validation = new Validation(around, container.suspects);
  return {
    async keySlots({ client, entries, suspicion }) {
      const arrivals: Arrival[] = [];
      for (const reader = new Reader(entries); !reader.done; ) {
        if (arrivals.length === keySlotsMax) throw new SlotmeshError('BAD_INPUT', 'too many events in one question');
        const arrival = new Arrival(reader, 0, client, reader.uint(), arrivals.at(-1));
        arrival.suspicion = suspicion;
        arrivals.push(arrival);
      }
      await gate.pass(() => validation.check(arrivals));
      return arrivals.map((arrival) => slotFor(around, arrival));
    },
  };
}

function slotFor(
  { app, slotCount }: Surroundings,
  { failure, name, source, start, end, once, number }: Arrival,
): KeySlot {
  if (failure) return { code: failure.code, message: failure.message };
  try {
    const event = app.routes.get(name)?.event;
    const key = (event && keyOf(event, decode(source, start, end))) ?? (once && spellingOf(once));
    return key === undefined ? number % slotCount : slotOf(key, slotCount);
  } catch (error) {
    return failureOf(error, 'INVALID_EVENT');
  }
}
