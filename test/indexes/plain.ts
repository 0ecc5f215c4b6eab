// What `select` promises, written with no regard for speed and with none of its code.
const rankOf = (value) =>
  Array.isArray(value) ? 4 : value instanceof Date ? 2 : { boolean: 0, number: 1, string: 3 }[typeof value];

export function compareValues(a, b): number {
  if (rankOf(a) !== rankOf(b)) return rankOf(a) - rankOf(b);
  if (!Array.isArray(a)) return a < b ? -1 : a > b ? 1 : 0;
  for (let at = 0; at < a.length && at < b.length; at++) {
    const order = compareValues(a[at], b[at]);
    if (order !== 0) return order;
  }
  return a.length - b.length;
}

const holds = { eq: (n) => n === 0, gt: (n) => n > 0, gte: (n) => n >= 0, lt: (n) => n < 0, lte: (n) => n <= 0 };

function isWithin(value, query): boolean {
  return Object.entries(holds).every(([name, isMet]) => {
    const bound = query[name];
    if (bound === undefined) return true;
    const cut = Array.isArray(bound) && Array.isArray(value) ? value.slice(0, bound.length) : value;
    return isMet(compareValues(cut, bound));
  });
}

function indexed(index, state) {
  try {
    const value = index(state);
    return [value].flat().some(Number.isNaN) ? undefined : value;
  } catch {
    return undefined;
  }
}

/** All rows that the query should find among these `{ key, state }`, in its order. */
export function plainSelect(rows, index, query) {
  const sorted = rows
    .map((row) => ({ row, value: indexed(index, row.state) }))
    .filter(({ value }) => value !== undefined && isWithin(value, query))
    .sort((a, b) => compareValues(a.value, b.value) || compareValues(a.row.key, b.row.key))
    .map(({ row }) => row);
  return query.order === 'desc' ? sorted.reverse() : sorted;
}

/** The rows of every page of a query. */
export async function allPages(client, unit, query) {
  const rows = [];
  for (let after: string | undefined; ; ) {
    const page = await client.select(unit, { ...query, after });
    if (page.rows.length === 0 && after) throw new Error('a cursor led to an empty page');
    rows.push(...page.rows);
    after = page.cursor;
    if (!after) return rows;
  }
}
