import { setTimeout as sleep } from 'node:timers/promises';
import { unknownName } from '../app/app.ts';
import { checkName } from '../app/name.ts';
import { type ErrorCode, messageOf, SlotmeshError } from '../base/errors.ts';
import type { Log } from '../base/world.ts';
import { type AppOutline, eventIn } from '../wire/calls.ts';
import { requireOutlinedScope } from '../wire/scopes.ts';

/** What sources and sinks are run with. */
export interface ConnectorOptions {
  /** The position is kept under this name. Copies that share it repeat nothing; a new name starts over. */
  readonly name: string;
  /** With `false`, ends at what is there now. */
  readonly follow?: boolean | undefined;
  /** Ends the run, which then resolves. */
  readonly signal?: AbortSignal | undefined;
  /** Hears of outages, gaps and rejected records. By default they are written to stderr. */
  readonly log?: Pick<Log, 'info' | 'warn'> | undefined;
}

/** What one run committed. */
export interface Totals {
  accepted: number;
  rejected: number;
  gaps: number;
}

const backOffFirstMs = 50;
/** The longest that a connector stays idle after an outage has ended. */
const backOffMaxMs = 5000;

/** Errors that no waiting mends. Everything else is taken for an outage. */
const lastingCodes: readonly ErrorCode[] = [
  'BAD_SETTING',
  'BAD_INPUT',
  'INVALID_VALUE',
  'TOO_LARGE',
  'UNKNOWN_EVENT',
  'UNKNOWN_TOPIC',
  'HANDLER_FAILED',
  'CURSOR_EXPIRED',
  'UNAUTHORIZED',
  'FORBIDDEN',
  'CLOSED',
];

const toStderr = (_fields: object, message: string): void => console.error(message);

/** One run of a connector: its attempts, the waits between them, and what it has to tell. */
export class Run {
  readonly totals: Totals = { accepted: 0, rejected: 0, gaps: 0 };
  readonly #kind: 'source' | 'sink';
  readonly #options: ConnectorOptions;
  #backOffMs = backOffFirstMs;
  /** The outage that was last told of, if it has not ended. */
  #trouble: string | undefined;

  constructor(kind: 'source' | 'sink', options: ConnectorOptions) {
    checkName(`a ${kind}'s name`, options.name, 'BAD_SETTING');
    this.#kind = kind;
    this.#options = options;
  }

  /**
   * Makes attempts until one says `done` or the run is stopped. Each starts from the committed position, which is all
   * that any outage, unknown outcome or rival copy calls for. Its signal aborts when it is over.
   */
  async persist(attempt: (signal: AbortSignal) => Promise<'done' | 'again'>): Promise<Totals> {
    const { signal } = this.#options;
    while (!signal?.aborted) {
      const controller = new AbortController();
      const abort = (): void => controller.abort();
      signal?.addEventListener('abort', abort);
      try {
        if ((await attempt(controller.signal)) === 'done') break;
      } catch (error) {
        if (signal?.aborted) break;
        if (error instanceof SlotmeshError && lastingCodes.includes(error.code)) throw error;
        this.#troubled(error);
      } finally {
        signal?.removeEventListener('abort', abort);
        abort();
      }
      // The jitter keeps connectors that lost one server together from returning together.
      await sleep(this.#backOffMs * (0.5 + Math.random() / 2), undefined, { signal }).catch(() => {});
      this.#backOffMs = Math.min(2 * this.#backOffMs, backOffMaxMs);
    }
    return this.totals;
  }

  committed(accepted: number): void {
    this.totals.accepted += accepted;
    this.#backOffMs = backOffFirstMs;
    if (this.#trouble !== undefined) this.#tell('info', 'is working again');
    this.#trouble = undefined;
  }

  rejected(place: string, cause: string): void {
    this.totals.rejected++;
    this.#tell('warn', `rejected ${place}: ${cause}`);
  }

  gap(text: string): void {
    this.totals.gaps++;
    this.#tell('warn', `has a gap: ${text}`);
  }

  warn(text: string): void {
    this.#tell('warn', text);
  }

  #troubled(error: unknown): void {
    // A name with several addresses fails with one error for each, and no message of its own.
    const trouble = messageOf(error instanceof AggregateError ? error.errors[0] : error);
    if (trouble !== this.#trouble) this.#tell('warn', `is held up, and will keep trying: ${trouble}`);
    this.#trouble = trouble;
  }

  #tell(level: 'info' | 'warn', text: string): void {
    const { name, log = { info: toStderr, warn: toStderr } } = this.#options;
    log[level]({ [this.#kind]: name }, `${this.#kind} "${name}" ${text}`);
  }
}

/**
 * Throws if the app lacks a name. At the start that is a mistake; with no app yet, or once the name has been `seen`,
 * it is a matter of waiting for a deploy.
 */
export function requireName(kind: 'event' | 'topic', name: string, outline: AppOutline, seen: boolean): void {
  const known = kind === 'topic' ? outline.topics : outline.events.map((event) => event.name);
  const isFormer =
    kind === 'topic' ? outline.renamedTopics?.some(({ names }) => names.includes(name)) : eventIn(outline, name);
  if (known.includes(name) || isFormer) return;
  requireOutlinedScope(outline, kind === 'topic' ? 'subscribe' : 'send', name);
  const error = unknownName(kind, name, known);
  throw seen || (outline.units.length === 0 && !outline.scopes) ? new SlotmeshError('NOT_READY', error.message) : error;
}
