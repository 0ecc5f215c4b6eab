import type { GrantOptions } from 'slotmesh';
import type { WebClient } from 'slotmesh/web';
import { WebSocket } from 'ws';
import { importBuilt } from '../harness/built.ts';
import { type Apps, Mesh } from '../harness/mesh.ts';
import { freePorts, loopback, type Servers } from '../harness/servers.ts';

const { connect } = await importBuilt<typeof import('slotmesh/web')>('web/index.js');

const grantMs = 3_600_000;
/** Fewer than a listening socket queues, past which a connection waits a second for its next try. */
const openingMax = 256;

export function openPage(urls: readonly string[], token: string): Promise<WebClient> {
  return connect(urls, { token, WebSocket });
}

/** Nodes with default settings that run the app `rooms`, and take pages. */
export class Site {
  readonly mesh: Mesh<Apps['rooms']>;
  readonly urls: readonly string[];

  static async found(servers: Servers, nodes = 1): Promise<Site> {
    const addresses = (await freePorts(nodes)).map((port) => `${loopback}:${port}`);
    const mesh = await Mesh.found(servers, { app: 'rooms', nodes, flags: (index) => ['--http', addresses[index]!] });
    return new Site(mesh, addresses);
  }

  private constructor(mesh: Mesh<Apps['rooms']>, addresses: readonly string[]) {
    this.mesh = mesh;
    this.urls = addresses.map((address) => `http://${address}`);
  }

  /** Of the first node. */
  get pid(): number {
    return this.mesh.nodes[0]!.process!.pid!;
  }

  grant(options: Omit<GrantOptions, 'expiresInMs'>): Promise<string> {
    return this.mesh.client.grant({ ...options, expiresInMs: grantMs });
  }
}

/** Opens that many of something, some at a time. */
export async function openMany<Opened>(count: number, open: (index: number) => Promise<Opened>): Promise<Opened[]> {
  const opened = new Array<Opened>(count);
  let next = 0;
  const work = async (): Promise<void> => {
    for (let index = next++; index < count; index = next++) opened[index] = await open(index);
  };
  await Promise.all(Array.from({ length: openingMax }, work));
  return opened;
}
