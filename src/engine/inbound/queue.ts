import { SlotmeshError } from '../../base/errors.ts';
import type { Clock, Link } from '../../base/world.ts';
import { Status } from '../../wire/answer.ts';
import type { Connection } from '../../wire/connection.ts';
import type { Admission } from '../admission.ts';
import type { Batch } from '../batch.ts';
import type { Code } from '../code.ts';
import { Task } from '../execute/task.ts';
import type { Served } from '../served.ts';
import { AnswerFrames, Answers } from './answers.ts';
import type { Deduplicator, Repeats } from './deduplicator.ts';
import type { RequestBatch } from './request-batch.ts';
import type { Validator } from './scoped-validation.ts';
import type { Checked, Validation } from './validation.ts';

/** Several times a sender's window: only a broken one gets there. */
const connectionBytesMax = 32 * 1024 * 1024;

/** A request batch, and how far it has got. It may take several batches. */
interface Waiting extends RequestBatch {
  readonly receivedMs: number;
  /** The index of the first event that has not been taken. */
  next: number;
  /** What async schemas have given, by index. Nothing while they are at work. */
  checked: Map<number, Checked> | undefined;
  isValidating: boolean;
  /** Of the open batch. */
  answers: Answers | undefined;
  /** Shared with the commits that hold some of its answers, which must not keep its events from the collector. */
  readonly unsent: { count: number };
}

/** What waits on one connection. */
interface Inlet {
  readonly link: Link;
  readonly validation: Validator;
  readonly requests: Waiting[];
  /** Slots for which an event was refused. Its successors are refused too, until the sender starts over. */
  readonly refused: Map<number, Status>;
  events: number;
  bytes: number;
}

export interface InboundParts {
  readonly clock: Clock;
  readonly slotCount: number;
  readonly admission: Admission;
  readonly served: Served;
  readonly code: Code;
  readonly deduplicator: Deduplicator;
  readonly validation: Validation;
  wake(): void;
}

/**
 * Holds incoming events until a batch takes them, and keeps out repeats, gaps and other nodes' slots. Connections take
 * turns, so that one which sends much does not hold up another.
 */
export class InboundQueue {
  /** Whether the last batch left events that the next can take. */
  hasMore = false;

  readonly #parts: InboundParts;
  readonly #inlets = new WeakMap<Connection<unknown>, Inlet>();
  /** The inlets with something waiting. One that has had its turn goes to the back. */
  readonly #waiting = new Set<Inlet>();
  #waitingBytes = 0;
  /** By slot: the last call of `#take` that gave an event of it. */
  readonly #lastTakes: Float64Array;
  #takes = 0;
  /** The open batch's way through `#waiting`. */
  #round: Iterator<Inlet> | undefined;
  /** The inlet whose turn it is. */
  #turn: { readonly inlet: Inlet; readonly endMs: number; readonly repeats: Repeats | undefined } | undefined;

  constructor(parts: InboundParts) {
    this.#parts = parts;
    this.#lastTakes = new Float64Array(parts.slotCount);
  }

  get isWaiting(): boolean {
    return this.#waiting.size > 0;
  }

  /** The events behind the last one taken, on its connection. */
  get behind(): number {
    return this.#turn?.inlet.events ?? 0;
  }

  add(from: Connection<unknown>, { head, events, bytes, isFromClient }: RequestBatch): void {
    const { clock, admission } = this.#parts;
    const inlet = this.#inlets.get(from) ?? this.#open(from);
    if (inlet.bytes > connectionBytesMax) throw new SlotmeshError('BAD_FRAME', 'the sender overran its window');
    inlet.requests.push({
      head,
      events,
      bytes,
      isFromClient,
      receivedMs: clock.now(),
      next: 0,
      checked: undefined,
      isValidating: false,
      answers: undefined,
      unsent: { count: 0 },
    });
    inlet.events += events.length;
    inlet.bytes += bytes;
    this.#waitingBytes += bytes;
    this.#waiting.add(inlet);
    const isHeavy = isFromClient && inlet.requests.length > 1;
    if (isHeavy && this.#waitingBytes > admission.limits.inboundBytes) this.#turnAway(inlet, Status.busy);
  }

  startBatch(): void {
    this.#parts.deduplicator.startBatch();
    this.#round = this.#waiting.values();
    this.hasMore = false;
  }

  /** The next events for the batch, each of another slot. Those before them must have had their answers. */
  next(batch: Batch, nowMs: number, countMax: number): Task[] {
    for (;;) {
      if (this.#turn && nowMs >= this.#turn.endMs && this.#waiting.size > 1) this.#endTurn(batch);
      while (!this.#turn) {
        const { value: inlet } = this.#round!.next();
        if (!inlet) return [];
        this.#startTurn(batch, inlet, nowMs + this.#parts.admission.limits.quantumMs);
      }
      const { inlet, repeats, endMs } = this.#turn;
      const tasks = this.#take(inlet, repeats, countMax);
      if (tasks.length > 0) return tasks;
      const [request, following] = inlet.requests;
      this.#endTurn(batch);
      // A turn is a share of time. With one frame a turn, a sender of small ones would fall ever further behind.
      if (following && inlet.requests[0] !== request && nowMs < endMs) this.#startTurn(batch, inlet, endMs);
    }
  }

  endBatch(batch: Batch): void {
    if (this.#turn) this.#endTurn(batch);
    if (this.#waiting.size === 0) return;
    for (const inlet of this.#waiting) this.#answer(batch, inlet, inlet.requests[0]!);
  }

  /** Refuses clients' events that have waited too long, so that their callers learn that they were not applied. */
  turnAwayStale(status: Status): void {
    const cutOffMs = this.#parts.clock.now() - this.#parts.admission.limits.inboundWaitMs;
    for (const inlet of [...this.#waiting]) {
      const { isFromClient, isValidating, receivedMs } = inlet.requests[0]!;
      if (isFromClient && !isValidating && receivedMs < cutOffMs) this.#turnAway(inlet, status);
    }
  }

  #open(connection: Connection<unknown>): Inlet {
    const { link } = connection;
    const inlet: Inlet = {
      link,
      validation: this.#parts.validation.of(link),
      requests: [],
      refused: new Map(),
      events: 0,
      bytes: 0,
    };
    this.#inlets.set(connection, inlet);
    connection.onClose(() => {
      // A closing client's last frame has no events, only the low watermark that frees its dedup records.
      while (inlet.events > 0) this.#shift(inlet);
    });
    return inlet;
  }

  #mayTake({ head, events, next, isFromClient, isValidating }: Waiting): boolean {
    const { admission, code } = this.#parts;
    return isFromClient ? !isValidating && admission.admits(head.sender, events[next]!.name) : !code.isMissing;
  }

  #startTurn(batch: Batch, inlet: Inlet, endMs: number): void {
    const { deduplicator, served } = this.#parts;
    const request = inlet.requests[0]!;
    const { head, events, next } = request;
    const first = events[next];
    if (first && !this.#mayTake(request)) return;
    if (first && !deduplicator.canCheck(head.sender, first.number)) {
      this.hasMore = true;
      return;
    }
    if (next === 0) for (const slot of head.resumed) inlet.refused.delete(slot);
    batch.lowWatermark(head.sender, head.lowWatermark, first ? undefined : served.slots);
    request.answers ??= new Answers(batch, inlet.refused, events.length - next);
    const repeats = first && deduplicator.check(head.sender, first.number, events.at(-1)!.number);
    this.#turn = { inlet, repeats, endMs };
  }

  /** Answers the events that need not run, and gives those that do. */
  #take(inlet: Inlet, repeats: Repeats | undefined, countMax: number): Task[] {
    const { refused } = inlet;
    const request = inlet.requests[0]!;
    const { events, head } = request;
    const answers = request.answers!;
    const tasks: Task[] = [];
    if (request.next === events.length || !this.#mayTake(request)) return tasks;
    const take = ++this.#takes;
    const { isPressed } = this.#parts.admission;
    while (request.next < events.length && tasks.length < countMax) {
      const index = request.next;
      const event = events[index]!;
      // What becomes of an event may decide about the next of its slot.
      if (this.#lastTakes[event.slot] === take || (isPressed && !this.#mayTake(request))) break;
      const isServed = this.#parts.served.has(event.slot);
      const refusal = !isServed ? Status.refused : refused.size > 0 ? refused.get(event.slot) : undefined;
      const answer = repeats?.(event.number);
      if (refusal !== undefined) answers.refuse(event, index, refusal);
      else if (answer) answers.repeat(event, index, answer);
      else {
        const checked = request.isFromClient ? this.#validated(inlet, request, index) : event;
        if (!checked) break;
        const task = new Task('code' in checked ? event : checked, head.suspicion, answers, index);
        if ('code' in checked) task.failure = checked;
        tasks.push(task);
        this.#lastTakes[event.slot] = take;
      }
      request.next++;
      inlet.events--;
    }
    return tasks;
  }

  /** Nothing if its schema is async. Those of the next events are then started too, so that their waits overlap. */
  #validated({ link: { role }, validation }: Inlet, request: Waiting, index: number): Checked | undefined {
    const { clock, admission, wake } = this.#parts;
    const { events, head } = request;
    const first = request.checked?.get(index) ?? validation.check(events[index]!, head.suspicion, role);
    if (!(first instanceof Promise)) return first;
    const started: (Checked | Promise<Checked>)[] = [first];
    const endMs = clock.now() + admission.limits.inboundMs;
    while (index + started.length < events.length && clock.now() < endMs) {
      started.push(validation.check(events[index + started.length]!, head.suspicion, role));
    }
    request.isValidating = true;
    void Promise.all(started).then((results) => {
      request.checked = new Map(results.map((result, at) => [index + at, result]));
      request.isValidating = false;
      wake();
    });
    return undefined;
  }

  #endTurn(batch: Batch): void {
    const { inlet } = this.#turn!;
    const request = inlet.requests[0]!;
    const { head, events, next } = request;
    this.#turn = undefined;
    if (next > 0) this.#parts.deduplicator.noteTaken(head.sender, events[next - 1]!.number);
    if (next === events.length) {
      this.#answer(batch, inlet, request);
      this.#shift(inlet);
    } else {
      this.#waiting.delete(inlet);
      this.#waiting.add(inlet);
    }
  }

  /** Hands the batch what it has answered of the request. */
  #answer(batch: Batch, { link }: Inlet, request: Waiting): void {
    const { answers, unsent, head } = request;
    if (!answers) return;
    request.answers = undefined;
    const isWhole = request.next === request.events.length;
    const send = (frames: AnswerFrames, partial: boolean, deferred = false): (() => void) => {
      unsent.count++;
      return () => {
        unsent.count--;
        frames.send(link, { frame: head.frame, backlogged: this.#parts.admission.backlogged(), partial, deferred });
      };
    };
    // The answers that end a request must come last, also after the late ones of an earlier batch.
    const late = answers.late ?? (batch.lag && isWhole && unsent.count > 0 ? new AnswerFrames(0) : undefined);
    batch.prompt.answers.push(send(answers.prompt, !isWhole || !!late, isWhole && !!late));
    if (late) batch.late.answers.push(send(late, !isWhole));
  }

  #shift(inlet: Inlet): Waiting {
    const request = inlet.requests.shift()!;
    inlet.events -= request.events.length - request.next;
    inlet.bytes -= request.bytes;
    this.#waitingBytes -= request.bytes;
    this.#waiting.delete(inlet);
    if (inlet.requests.length > 0) this.#waiting.add(inlet);
    return request;
  }

  #turnAway(inlet: Inlet, status: Status): void {
    // A sender takes a refusal to mean that nothing of that frame which has no answer yet was applied.
    while (inlet.requests[0]?.unsent.count === 0) {
      const { head, events, next } = this.#shift(inlet);
      const frames = new AnswerFrames(32);
      if (next === 0) for (const slot of head.resumed) inlet.refused.delete(slot);
      for (let index = next; index < events.length; index++) {
        inlet.refused.set(events[index]!.slot, status);
        frames.refuse(index, status);
      }
      frames.send(inlet.link, { frame: head.frame, backlogged: [], partial: false, deferred: false });
    }
  }
}
