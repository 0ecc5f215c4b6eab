import { SlotmeshError } from '../../base/errors.ts';
import { toJson } from '../../base/json.ts';
import type { Client } from '../../client/client.ts';
import type { WaitOptions } from '../../client/deadline.ts';
import { boundFromJson, boundNames } from '../../client/index-query.ts';
import { type Exchange, queryOf } from '../exchange.ts';
import { excerpt } from './excerpt.ts';

/** Each row's whole state comes to the gateway, at every reading. */
const rowsShown = 25;
const stateCharacters = 200;

export interface Rows<Summary> {
  readonly rows: readonly { readonly key: string; readonly summary: Summary }[];
  /** Of all pages. Without an index it is known only if they fit this one. */
  readonly count: number | undefined;
  readonly cursor?: string | undefined;
}

export const summariseState = (state: unknown): string => excerpt(toJson(state), stateCharacters);

/** A page of a unit by one of its indexes or, without `by`, the first keys that a scan finds. */
export async function browse<State, Summary>(
  client: Client,
  exchange: Exchange,
  summarise: (state: State) => Summary,
  wait: WaitOptions,
): Promise<Rows<Summary>> {
  const [unit = '', by, after, order] = ['unit', 'by', 'after', 'order'].map((name) => queryOf(exchange, name));
  const rowOf = ({ key, state }: { key: string; state: unknown }) => ({ key, summary: summarise(state as State) });
  if (by === undefined) {
    const rows: ReturnType<typeof rowOf>[] = [];
    let isAll = true;
    try {
      for await (const row of client.scan(unit, wait)) if (rows.push(rowOf(row)) > rowsShown) break;
    } catch (error) {
      // A scan waits for each slot's backlog. Any keys will do, so one that is stuck need not hide the others.
      if (rows.length === 0 || !(error instanceof SlotmeshError && error.code === 'TIMEOUT')) throw error;
      isAll = false;
    }
    const count = isAll && rows.length <= rowsShown ? rows.length : undefined;
    return { rows: rows.slice(0, rowsShown).sort((a, b) => (a.key < b.key ? -1 : 1)), count };
  }
  const bounds = boundNames.flatMap((name) => {
    const json = queryOf(exchange, name);
    return json === undefined ? [] : [[name, boundFromJson(name, json)]];
  });
  const query = { by, ...Object.fromEntries(bounds), ...wait };
  const [{ rows, cursor }, count] = await Promise.all([
    client.select(unit, { ...query, order, after, limit: rowsShown }),
    client.count(unit, query),
  ]);
  return { rows: rows.map(rowOf), count, cursor };
}
