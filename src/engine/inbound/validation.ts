import type { StandardSchemaV1 } from '@standard-schema/spec';
import { unknownEvent } from '../../app/app.ts';
import type { AnyEvent } from '../../app/event.ts';
import { storedName } from '../../app/renames.ts';
import { inTime, outputOf, schemaFailure, schemaTimeoutMs } from '../../app/schema.ts';
import { decode } from '../../base/codec.ts';
import { fingerprintOf } from '../../base/fingerprint.ts';
import { limits } from '../../base/limits.ts';
import type { Clock, Link, Role } from '../../base/world.ts';
import { Arena } from '../../delivery/pending-event.ts';
import { type Entry, hopIdOf, isOfSessions, ownEvents } from '../../wire/entry.ts';
import { Suspicion } from '../../wire/events-frame.ts';
import { isRepair, repairEvent, unitOfRepair } from '../../wire/repair.ts';
import type { Code } from '../code.ts';
import { type EventFailure, messageLengthMax } from '../execute/failures.ts';
import type { PoisonCheck } from '../execute/poison-check.ts';
import { isPromise } from '../execute/turn.ts';
import { scopedValidation, type Validator } from './scoped-validation.ts';

type Result = StandardSchemaV1.Result<unknown>;

/** The event with its fingerprint and its schema's output as its payload, or why it is refused. */
export type Checked = Entry | EventFailure;

const forbidden: EventFailure = {
  code: 'FORBIDDEN',
  message: "changing a state, or sending for a grant, needs the cluster's secret, not a token",
  unit: undefined,
  attempts: 1,
};

/** Checks clients' events as they enter. */
export class Validation {
  readonly #code: Code;
  readonly #clock: Clock;
  readonly #poison: PoisonCheck;
  readonly #arena = new Arena();

  constructor(code: Code, clock: Clock, poison: PoisonCheck) {
    this.#code = code;
    this.#clock = clock;
    this.#poison = poison;
  }

  /** What checks the events of this link. */
  of({ bearer }: Link): Validator {
    return bearer?.scopes ? scopedValidation(this, this.#code, bearer.scopes) : this;
  }

  /** Returns a promise only if the schema did. */
  check(sent: Entry, suspicion: Suspicion, role: Role = 'token'): Checked | Promise<Checked> {
    const { app } = this.#code;
    const event = this.#code.routeOf(sent.name)?.event;
    const name =
      event?.name ?? (isRepair(sent.name) ? repairEvent(storedName(app.units, unitOfRepair(sent.name))) : sent.name);
    const entry = name === sent.name ? sent : { ...sent, name };
    const { day } = entry;
    if (!event && name !== ownEvents.void && name !== ownEvents.feed) {
      if (!isRepair(name) && !isOfSessions(name)) return rejection(entry, unknownEvent(app, name));
      if (role !== 'secret') return forbidden;
    }
    if (!event?.schema && day === undefined) return entry;
    try {
      const input = decode(entry.source, entry.start, entry.end);
      // Before the schema, which may add what differs from call to call, such as the time.
      const printed = day === undefined ? entry : { ...entry, fingerprint: fingerprintOf(input) };
      if (!event?.schema) return printed;
      const result = this.#validate(entry, suspicion, event.schema, input);
      if (!isPromise(result)) return this.#withOutput(printed, event, input, result);
      return inTime(this.#clock, result as Promise<Result>)
        .then((late) => this.#withOutput(printed, event, input, late))
        .catch((error: unknown) => rejection(entry, error));
    } catch (error) {
      return rejection(entry, error);
    }
  }

  #validate(entry: Entry, suspicion: Suspicion, schema: StandardSchemaV1, input: unknown): Result | Promise<Result> {
    if (suspicion === Suspicion.none) return schema['~standard'].validate(input);
    const id = `schema ${hopIdOf(entry)}`;
    if (this.#poison.isPoison(id)) throw new Error('it killed or hung a node');
    return this.#poison.run(id, suspicion, schemaTimeoutMs, () => schema['~standard'].validate(input));
  }

  #withOutput(entry: Entry, event: AnyEvent, input: unknown, result: Result): Entry {
    const writer = this.#arena.next();
    const size = writer.value(outputOf(event, input, result), "the schema's output", limits.eventBytes);
    return { ...entry, source: writer.buffer, start: writer.length - size, end: writer.length };
  }
}

function rejection({ name }: Entry, thrown: unknown): EventFailure {
  return { ...schemaFailure(name, thrown, messageLengthMax), unit: undefined, attempts: 1 };
}
