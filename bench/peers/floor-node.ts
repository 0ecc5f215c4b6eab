// One node of the floor. Arguments: its port and, to keep changes on two disks, its backup's port.
import { fdatasync, openSync, writevSync } from 'node:fs';
import type { TLSSocket } from 'node:tls';
import type { Addition } from '../harness/contender.ts';
import { ask, codec, Link, listen, writeFrame } from './floor-link.ts';

/** Everything that arrives during one sync shares the next. */
class Log {
  readonly #file: number;
  #records: Buffer[] = [];
  #waiting: (() => void)[] = [];
  #isSyncing = false;

  constructor(path: string) {
    this.#file = openSync(path, 'a');
  }

  append(record: Buffer, onSynced: () => void): void {
    this.#records.push(record);
    this.#waiting.push(onSynced);
    if (!this.#isSyncing) this.#sync();
  }

  #sync(): void {
    const waiting = this.#waiting.splice(0);
    this.#isSyncing = waiting.length > 0;
    if (!this.#isSyncing) return;
    writevSync(this.#file, this.#records.splice(0));
    fdatasync(this.#file, (error) => {
      if (error) throw error;
      for (const onSynced of waiting) onSynced();
      this.#sync();
    });
  }
}

const [port, backupPort] = process.argv.slice(2).map(Number);
const states = new Map<string, { total: number }>();
const log = backupPort === undefined ? undefined : new Log(`${port}.log`);
let backup: Link | undefined;

function add(client: TLSSocket, additions: readonly Addition[]): void {
  const totals: number[] = [];
  const changes: unknown[] = [];
  for (const { key, n } of additions) {
    let state = states.get(key);
    if (!state) {
      state = { total: 0 };
      states.set(key, state);
    }
    state.total += n;
    totals.push(state.total);
    if (log) changes.push(key, state);
  }
  const answer = (): void => writeFrame(client, ask.add, codec.pack(totals));
  if (log) keepTwice(log, codec.pack(changes), answer);
  else answer();
}

function keepTwice(own: Log, record: Buffer, onKept: () => void): void {
  let copies = 0;
  const onCopy = (): void => {
    if (++copies === 2) onKept();
  };
  backup ??= new Link(backupPort!);
  backup.send(ask.copy, record, onCopy);
  own.append(record, onCopy);
}

listen(port!, (socket, kind, body) => {
  if (kind === ask.add) add(socket, codec.unpack(body));
  else if (kind === ask.copy) log!.append(body, () => writeFrame(socket, kind, new Uint8Array()));
  else writeFrame(socket, kind, codec.pack(Array.from(states, ([key, { total }]) => [key, total])));
});
