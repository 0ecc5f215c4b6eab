import { encode } from '../base/codec.ts';
import type { Clock } from '../base/world.ts';
import { type Rows, Table } from '../container/rows.ts';
import type { Row } from '../storage/contract.ts';
import type { Dispatch, Report } from '../wire/answer.ts';
import type { ClientCalls } from '../wire/calls.ts';
import type { Connection } from '../wire/connection.ts';

interface Recipient {
  connection: Connection<ClientCalls> | undefined;
  lastSeenMs: number;
  /** The reports that it has not acknowledged, by name. */
  readonly kept: Map<string, Kept>;
}

interface Kept {
  readonly slot: number;
  readonly name: string;
  isCommitted: boolean;
}

/** A client that has been gone this long is taken to have ended. Its dead letters stay. */
const absenceMs = 10 * 60_000;
/** Reports kept for a client that is not connected. */
const absentReportsMax = 100_000;
const frameBytes = 1024 * 1024;

/** Replies and failures on their way to clients. Each is a row of its slot until the client has acknowledged it. */
export class Reports {
  readonly #rows: Rows;
  readonly #clock: Clock;
  readonly #byClient = new Map<string, Recipient>();
  #inBatch: [Recipient, Kept, Buffer][] = [];
  #finished: Kept[] = [];

  constructor(rows: Rows, clock: Clock) {
    this.#rows = rows;
    this.#clock = clock;
  }

  connect(client: string, connection: Connection<ClientCalls>): void {
    const recipient = this.#recipient(client);
    recipient.connection = connection;
    connection.onClose(() => {
      if (recipient.connection !== connection) return;
      recipient.connection = undefined;
      recipient.lastSeenMs = this.#clock.now();
    });
    const committed = [...recipient.kept.values()].filter(({ isCommitted }) => isCommitted);
    send(
      connection,
      committed.map(({ slot, name }) => this.#rows.get(slot, Table.report, name)!),
    );
  }

  add(slot: number, client: string, flow: number, report: Report): void {
    const recipient = this.#recipient(client);
    if (!recipient.connection && recipient.kept.size >= absentReportsMax) return;
    const name = `${client}/${flow}/${report.id}`;
    const bytes = encode({ name, flow, report } satisfies Dispatch);
    this.#rows.putLast(slot, Table.report, name, bytes, 0, bytes.length);
    this.#keep(recipient, slot, name, bytes);
  }

  adopt(slot: number, { name, value }: Row): void {
    this.#keep(this.#recipient(name.slice(0, name.indexOf('/'))), slot, name, value);
  }

  acknowledge(client: string, names: Iterable<string>): void {
    const kept = this.#byClient.get(client)?.kept;
    for (const name of names) {
      const report = kept?.get(name);
      if (report && kept!.delete(name)) this.#finished.push(report);
    }
  }

  release(leaves: (slot: number) => boolean): void {
    this.#finished = this.#finished.filter(({ slot }) => !leaves(slot));
    for (const { kept } of this.#byClient.values()) {
      for (const { slot, name } of kept.values()) if (leaves(slot)) kept.delete(name);
    }
  }

  forgetAbsent(): void {
    for (const [client, { connection, lastSeenMs, kept }] of this.#byClient) {
      if (connection || (kept.size > 0 && this.#clock.now() - lastSeenMs < absenceMs)) continue;
      this.acknowledge(client, [...kept.keys()]);
      this.#byClient.delete(client);
    }
  }

  /** Ends a batch, in which it deletes what was acknowledged. The returned function sends the batch's reports. */
  endBatch(): (() => void) | undefined {
    if (this.#finished.length > 0) {
      for (const { slot, name } of this.#finished.splice(0)) this.#rows.delete(slot, Table.report, name);
    }
    const reports = this.#inBatch;
    if (reports.length === 0) return undefined;
    this.#inBatch = [];
    return () => {
      const byConnection = new Map<Connection<ClientCalls>, Buffer[]>();
      for (const [{ connection }, kept, bytes] of reports) {
        kept.isCommitted = true;
        if (connection && !byConnection.get(connection)?.push(bytes)) byConnection.set(connection, [bytes]);
      }
      for (const [connection, dispatches] of byConnection) send(connection, dispatches);
    };
  }

  #keep(recipient: Recipient, slot: number, name: string, bytes: Buffer): void {
    const kept = { slot, name, isCommitted: false };
    recipient.kept.set(name, kept);
    this.#inBatch.push([recipient, kept, bytes]);
  }

  #recipient(client: string): Recipient {
    let recipient = this.#byClient.get(client);
    if (!recipient) {
      recipient = { connection: undefined, lastSeenMs: this.#clock.now(), kept: new Map() };
      this.#byClient.set(client, recipient);
    }
    return recipient;
  }
}

function send(connection: Connection<ClientCalls>, dispatches: readonly Buffer[]): void {
  for (let start = 0, end = 0; start < dispatches.length; start = end) {
    for (let bytes = 0; end < dispatches.length && bytes < frameBytes; end++) bytes += dispatches[end]!.length;
    connection.notify('reports', dispatches.slice(start, end));
  }
}
