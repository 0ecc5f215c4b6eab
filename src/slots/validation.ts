import type { StandardSchemaV1 } from '@standard-schema/spec';
import { unknownEvent } from '../app/app.ts';
import type { AnyEvent } from '../app/event.ts';
import { inTime, outputOf, schemaFailure, schemaTimeoutMs } from '../app/schema.ts';
import { decode } from '../base/codec.ts';
import { fingerprintOf } from '../base/fingerprint.ts';
import { limits } from '../base/limits.ts';
import type { Arrival } from '../container/arrival.ts';
import type { Surroundings } from '../container/surroundings.ts';
import type { Suspects } from '../container/suspects.ts';
import { isPromise } from '../container/turn.ts';
import { Sheets } from '../delivery/parcel.ts';
import { ownEvents } from '../wire/entry.ts';

type Result = StandardSchemaV1.Result<unknown>;

/** Takes events' fingerprints and runs their schemas as they enter. From here on, a payload is its schema's output. */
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
      if (!event && arrival.name !== ownEvents.void && arrival.name !== ownEvents.feed) {
        reject(arrival, unknownEvent(this.#around.app, arrival.name));
      }
      if (!event?.schema && arrival.day === undefined) continue;
      try {
        const input = decode(arrival.source, arrival.start, arrival.end);
        // Before the schema, which may add what differs from call to call, such as the time.
        if (arrival.day !== undefined) arrival.fingerprint = fingerprintOf(input);
        if (!event?.schema) {
          arrival.payload = input;
          continue;
        }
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
    return this.#suspects.run(id, arrival.suspicion, schemaTimeoutMs, () => schema['~standard'].validate(input));
  }

  async #await(arrival: Arrival, event: AnyEvent, input: unknown, promise: Promise<Result>): Promise<void> {
    try {
      this.#take(arrival, outputOf(event, input, await inTime(this.#around.clock, promise)));
    } catch (error) {
      reject(arrival, error);
    }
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
  arrival.failure = { ...schemaFailure(arrival.name, thrown, 2000), unit: undefined, attempts: 1 };
}
