import { isIP } from 'node:net';
import { checkServerIdentity, type PeerCertificate } from 'node:tls';
import { messageOf, SlotmeshError } from '../../base/errors.ts';
import { readPems, type TlsFiles } from '../credentials.ts';
import { peer } from '../peer.ts';
import { partsOf } from '../server-url.ts';

export type Command = (...words: string[]) => Promise<unknown>;

interface Address {
  readonly host: string;
  readonly port: number;
}

/** Several waits for news: a connection that is silent for this long is dead. */
const silenceMaxMs = 10_000;
/** More than a failover needs. Nodes that disagree on a slot's owner send a client round in circles. */
const redirectsMax = 4;

/** The server of a URL and, in a Redis Cluster, the other nodes that it has named. */
export class Servers {
  readonly #url: URL;
  readonly #files: TlsFiles;
  readonly #seed: Address;
  readonly #login: { username?: string; password?: string; database: number };
  /** In the order in which to try them. */
  #known: Address[];

  constructor(url: URL, files: TlsFiles) {
    const { host, user, password } = partsOf(url);
    if (!/^\/?\d*$/.test(url.pathname)) {
      throw new SlotmeshError('BAD_SETTING', "the URL's path must be the number of a database, as in /0");
    }
    this.#url = url;
    this.#files = files;
    this.#seed = { host: host || 'localhost', port: Number(url.port || 6379) };
    this.#login = { ...(user && { username: user }), ...(password && { password }), database: +url.pathname.slice(1) };
    this.#known = [this.#seed];
  }

  /** Runs `read` on a connection, and again on another wherever a `MOVED` points. The connection ends with the signal. */
  async *on<Item>(signal: AbortSignal, read: (command: Command) => AsyncIterable<Item>): AsyncGenerator<Item> {
    const { createClient, RESP_TYPES } = await peer(import('@redis/client'), 'a Redis source', '@redis/client');
    const typeMapping = { [RESP_TYPES.BLOB_STRING]: Buffer };
    const refusals = new Map<string, unknown>();
    let redirects = 0;
    while (!signal.aborted) {
      const address = this.#known[0]!;
      // Every node has been tried, or one points to an owner that has died and is not yet replaced.
      if (refusals.has(nameOf(address))) {
        this.#passOver(address);
        throw refusals.get(nameOf(address));
      }
      const socket = { ...address, reconnectStrategy: false as const, socketTimeout: silenceMaxMs };
      const redis = createClient({ ...this.#login, RESP: 2, socket: { ...socket, ...(await this.#tlsFor(address)) } });
      const close = (): void => void (redis.isOpen && redis.destroy());
      // The command that was waiting fails too.
      redis.on('error', () => {});
      signal.addEventListener('abort', close);
      let isConnected = false;
      try {
        await redis.connect();
        isConnected = true;
        const command: Command = (...words) => redis.sendCommand(words, { typeMapping });
        await this.#learn(command, address);
        for await (const item of read(command)) {
          redirects = 0;
          yield item;
        }
        return;
      } catch (error) {
        const [, host, port] = /^MOVED \d+ (.*):(\d+)$/.exec(messageOf(error)) ?? [];
        if (port) this.#known = distinct([addressOf(host, Number(port), address), ...this.#known]);
        else this.#passOver(address);
        if (!isConnected) refusals.set(nameOf(address), error);
        else if (!port || ++redirects > redirectsMax) throw error;
      } finally {
        signal.removeEventListener('abort', close);
        close();
      }
    }
  }

  #passOver(address: Address): void {
    this.#known = [...this.#known.filter((other) => nameOf(other) !== nameOf(address)), address];
  }

  /** Notes a cluster's nodes, one of which will name the stream's new owner when this one has died. */
  async #learn(command: Command, asked: Address): Promise<void> {
    // Refused by a server that is in no cluster, and to a user who may only read.
    const table = String(await command('CLUSTER', 'NODES').catch(() => ''));
    // Each line starts `ID IP:PORT@BUS_PORT,HOSTNAME`. `CLUSTER SLOTS` would leave out a replica that is still syncing.
    const nodes = [...table.matchAll(/^\w+ (\S*):([1-9]\d*)@\d+,?([^\s,]*)/gm)].map(([, ip, port, hostname]) =>
      addressOf(hostname || ip, Number(port), asked),
    );
    if (nodes.length > 0) this.#known = distinct([asked, ...nodes, this.#seed]);
  }

  async #tlsFor({ host }: Address): Promise<object> {
    if (this.#url.protocol !== 'rediss:') return {};
    // Nodes name each other by address, while their certificates often hold only the name of the whole cluster.
    const names = [host, this.#seed.host];
    const servername = names.find((name) => !isIP(name));
    return {
      tls: true,
      ...(await readPems(this.#files)),
      ...(servername && { servername }),
      checkServerIdentity: (_: string, certificate: PeerCertificate) =>
        checkServerIdentity(host, certificate) && checkServerIdentity(this.#seed.host, certificate),
    };
  }
}

/** A node that gives no host means its own. */
function addressOf(host: string | undefined, port: number, asked: Address): Address {
  return { host: host && host !== '?' ? host : asked.host, port };
}

function nameOf({ host, port }: Address): string {
  return `${host}:${port}`;
}

function distinct(addresses: readonly Address[]): Address[] {
  return [...new Map(addresses.map((address) => [nameOf(address), address])).values()];
}
