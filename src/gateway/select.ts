import { shown } from '../app/name.ts';
import { SlotmeshError } from '../base/errors.ts';
import { boundFromJson, boundNames, type SelectOptions } from '../client/index-query.ts';
import { type Exchange, queryNamesOf, queryOf, type Visit } from './exchange.ts';

const parameters: readonly string[] = ['by', ...boundNames, 'desc', 'order', 'limit', 'after', 'count'];

const refusal = (message: string): SlotmeshError => new SlotmeshError('BAD_INPUT', message);

/** `GET /state/UNIT?by=INDEX`, with the flags of `slotmesh select` as its parameters. */
export async function selectRoute({ client }: Visit, exchange: Exchange): Promise<unknown> {
  const names = queryNamesOf(exchange);
  for (const [at, name] of names.entries()) {
    if (!parameters.includes(name))
      throw refusal(`unknown parameter ${shown(name)}: there are ${parameters.join(', ')}`);
    if (names.indexOf(name) < at) throw refusal(`${name} is given twice`);
  }
  const isOn = (name: string): boolean => {
    const text = queryOf(exchange, name) ?? 'false';
    if (/^(|true|1|false|0)$/.test(text)) return text !== 'false' && text !== '0';
    throw refusal(`${name} must be true or false, found ${shown(text)}`);
  };
  const bounds = boundNames
    .filter((name) => names.includes(name))
    .map((name) => [name, boundFromJson(name, queryOf(exchange, name)!)]);
  const query = { by: queryOf(exchange, 'by')!, ...Object.fromEntries(bounds) };
  const unit = exchange.params.unit!;
  if (isOn('count')) return { count: await client.count(unit, query) };
  const limit = queryOf(exchange, 'limit');
  return client.select(unit, {
    ...query,
    order: isOn('desc') ? 'desc' : queryOf(exchange, 'order'),
    limit: limit !== undefined && /^\d+$/.test(limit) ? Number(limit) : limit,
    after: queryOf(exchange, 'after'),
  } as SelectOptions);
}
