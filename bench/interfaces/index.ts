import { client, clientBulk, embedded } from './client.ts';
import { command } from './command.ts';
import { http, httpBulk } from './http.ts';
import type { Interface } from './interface.ts';

/** `sendAll` is left out to save time: the command and bulk HTTP both end in it. */
export const defaultInterfaces: readonly Interface[] = [client, embedded, command, http, httpBulk];

export const interfaces: readonly Interface[] = [...defaultInterfaces, clientBulk];
