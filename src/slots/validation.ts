import type { StandardSchemaV1 } from '@standard-schema/spec';
import { unknownName } from '../app/app.ts';
import type { AnyEvent } from '../app/event.ts';
import { outputOf } from '../app/schema.ts';
import { decode } from '../base/codec.ts';
import { failureOf, SlotmeshError } from '../base/errors.ts';
import { limits } from '../base/limits.ts';
import type { Arrival } from '../container/arrival.ts';
import type { Surroundings } from '../container/surroundings.ts';
import type { Suspects } from '../container/suspects.ts';
import { isPromise } from '../container/turn.ts';
import { Sheets } from '../delivery/parcel.ts';
import { ownEvents } from '../wire/entry.ts';

/** A sender's later events wait behind an async schema, so it gets less time than a handler. */
const schemaTimeoutMs = 10_000;

type Result = StandardSchemaV1.Result<unknown>;

/** Runs schemas on events as they enter the cluster. From here on, an event's payload is its schema's output. */
export class Validation {
  readonly #around: Surroundings;
  readonly #suspects: Suspects;
  readonly #sheets = new Sheets();

  constructor(around: Surroundings, suspects: Suspects) {
    this.#around = around;
    this.#suspects = suspects;
  }

  /** Gives each arrival its output or its failure. Returns a promise only if a schema did. */
  check(arrivals: readonly Arrival[]): Promise<unknown> | undefined {
    let waiting: Promise<void>[] | undefined;
    let event: AnyEvent | undefined;
    for (const arrival of arrivals) {
      if (event?.name !== arrival.name) event = this.#around.app.routes.get(arrival.name)?.event;
      // A deploy may add the event before its batch runs, and it must not get in unchecked.
      if (!event && arrival.name !== ownEvents.void) {
        reject(arrival, unknownName('event', arrival.name, this.#around.app.routes.keys()));
      }
      if (!event?.schema) continue;
      try {
        const input = decode(arrival.source, arrival.start, arrival.end);
        const result = this.#validate(arrival, event.schema, input);
        if (!isPromise(result)) this.#take(arrival, outputOf(event, input, result));
        else {
          waiting ??= [];
          waiting.push(this.#await(arrival, event, input, result as Promise<Result>));
        }
      } catch (error) {
        reject(arrival, error);
      }
    }
    return waiting && Promise.all(waiting);
  }

  #validate(arrival: Arrival, schema: StandardSchemaV1, input: unknown): Result | Promise<Result> {
    if (!arrival.suspect) return schema['~standard'].validate(input);
    const id = `schema ${arrival.id}`;
    if (this.#suspects.isGuilty(id)) throw new Error('it killed or hung a node');
    return this.#suspects.run(id, () => this.#around.guard(() => schema['~standard'].validate(input), schemaTimeoutMs));
  }

  async #await(arrival: Arrival, event: AnyEvent, input: unknown, promise: Promise<Result>): Promise<void> {
    let stopTimer = (): void => {};
    try {
      const result = await new Promise<Result>((resolve, fail) => {
        stopTimer = this.#around.clock.after(schemaTimeoutMs, () => fail(new Error('it timed out')));
        promise.then(resolve, fail);
      });
      this.#take(arrival, outputOf(event, input, result));
    } catch (error) {
      reject(arrival, error);
    }
    stopTimer();
  }

  #take(arrival: Arrival, output: unknown): void {
    const writer = this.#sheets.next();
    const size = writer.value(output, "the schema's output", limits.eventBytes);
    arrival.source = writer.buffer;
    arrival.start = writer.length - size;
    arrival.end = writer.length;
  }
}

function reject(arrival: Arrival, thrown: unknown): void {
  const { code, message } = failureOf(thrown, 'INVALID_EVENT');
  const cause = thrown instanceof SlotmeshError ? message : `event "${arrival.name}": its schema failed: ${message}`;
  arrival.failure = { code, message: cause.slice(0, 2000).toWellFormed(), unit: undefined, attempts: 1 };
}
