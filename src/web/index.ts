// `slotmesh/web`: the client for browsers, Bun, Deno and workers. It imports nothing of Node.js.
import { shown } from '../app/name.ts';
import { SlotmeshError } from '../base/errors.ts';
import type { WaitOptions } from '../client/deadline.ts';
import { pagePath } from '../wire/page-messages.ts';
import { WebClient } from './client.ts';
import type { TokenSource } from './tokens.ts';
import type { AnyApp } from './types.ts';
import { runtimeWorld, type WebSocketLike } from './world.ts';

export { type ErrorCode, type Outcome, SlotmeshError } from '../base/errors.ts';
export type { WaitOptions } from '../client/deadline.ts';
export type { Publication, SubscribeOptions } from '../client/publication.ts';
export type { LeaveOptions, WebCallOptions, WebClient } from './client.ts';
export type { ConnectionState } from './session.ts';
export type { TokenSource } from './tokens.ts';
export type { WebSocketLike } from './world.ts';

export interface WebConnectOptions extends WaitOptions {
  /** From `client.grant`. A function is asked again before the token expires, and when a node refuses it. */
  readonly token: TokenSource;
  /** For a runtime that has none of its own, such as Node.js 20. */
  readonly WebSocket?: (new (url: string) => WebSocketLike) | undefined;
}

/**
 * Connects to one of these nodes' HTTP ports, and to another whenever that one is lost.
 *
 * @example
 * const web = await connect<typeof import('./app.ts')>(['https://a.example.com'], { token: () => fetchToken() });
 */
export async function connect<App = AnyApp>(
  nodes: string | readonly string[],
  options: WebConnectOptions,
): Promise<WebClient<App>> {
  const urls = [nodes].flat().map(socketUrlOf);
  if (urls.length === 0) throw new SlotmeshError('BAD_SETTING', "give at least one node's URL");
  const Socket = options?.WebSocket ?? (globalThis as Pick<WebConnectOptions, 'WebSocket'>).WebSocket;
  if (Socket) return WebClient.open(runtimeWorld(Socket), urls, { ...options });
  const remedy = "give the option { WebSocket } from the package ws, or Node.js 20's --experimental-websocket";
  throw new SlotmeshError('BAD_SETTING', `this runtime has no WebSocket; ${remedy}`);
}

/** A path is kept, since a proxy may serve the nodes below one. */
function socketUrlOf(node: string): string {
  const url = /^(?:http|ws)s?:\/\/[^?#@]+$/i.test(node) && URL.canParse(node) ? new URL(node) : undefined;
  if (url) return `${url.protocol.replace('http', 'ws')}//${url.host}${url.pathname.replace(/\/+$/, '')}${pagePath}`;
  throw new SlotmeshError('BAD_SETTING', `a node's URL reads as https://a.example.com, found ${shown(node)}`);
}
