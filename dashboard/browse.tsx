import type { VNode } from 'preact';
import type { Rows } from '../src/gateway/dashboard/rows.ts';
import type { AppOutline } from '../src/wire/calls.ts';
import { encodeQuery, type Query } from './api.ts';
import { counted } from './format.ts';
import { Choice, Field, filled, Search } from './forms.tsx';
import { KeyLink } from './keys.tsx';
import { Card, Table } from './parts.tsx';
import { goTo, linkTo } from './place.ts';
import { type Reading, Shown, useJson } from './reading.tsx';

/** An index asks each node once. A scan may visit every slot. */
const periodsMs = { index: 3000, scan: 30_000 };
const noBounds = { eq: undefined, gte: undefined, lte: undefined, after: undefined };

/** A unit's keys, in the order of one of its indexes. */
export function Browse({ app, place }: { app: Reading<AppOutline>; place: Query }): VNode {
  const units = app.value?.units.filter(({ hasState, isWorkflow }) => hasState && !isWorkflow) ?? [];
  const unit = place.unit ?? units[0]?.name;
  const indexes = units.find(({ name }) => name === unit)?.indexes ?? [];
  const { by = indexes[0], eq, gte, lte, order = 'asc', after } = place;
  const path = app.value && unit && `dashboard/rows?${encodeQuery({ unit, by, eq, gte, lte, order, after })}`;
  const reading = useJson<Rows<string>>(path, by ? periodsMs.index : periodsMs.scan);
  const { count, rows } = reading.value ?? {};
  const note =
    count === undefined ? rows && `any ${rows.length}; an index would find the others` : counted(count, 'key');
  if (!unit || !app.value) {
    return (
      <Card title="Keys" span={7}>
        <Shown reading={app}>{() => <p class="empty">No unit keeps state.</p>}</Shown>
      </Card>
    );
  }
  return (
    <Card title="Keys" note={note} span={7}>
      <Search action={by && 'Find'} onSearch={(fields) => goTo({ ...filled(fields), after: undefined })}>
        <Choice
          label="Unit"
          value={unit}
          options={units.map(({ name }) => name)}
          onChoose={(name) => goTo({ unit: name, by: undefined, ...noBounds })}
        />
        {by && (
          <>
            <Choice label="Index" value={by} options={indexes} onChoose={(name) => goTo({ by: name, ...noBounds })} />
            <Choice
              label="Order"
              value={order}
              options={['asc', 'desc']}
              onChoose={(name) => goTo({ order: name, after: undefined })}
            />
            <hr />
            <Field label="Equal to" name="eq" value={eq} hint={'"text" or ["pro"]'} />
            <Field label="At least" name="gte" value={gte} hint="0.8" />
            <Field label="At most" name="lte" value={lte} hint={'{"$date":"2030-01-31"}'} />
          </>
        )}
      </Search>
      <Shown reading={reading}>
        {({ rows, cursor }) => (
          <>
            <Table head={['Key', 'State']} empty="No key was found.">
              {rows.map(({ key, summary }) => (
                <tr key={key} aria-current={key === place.key}>
                  <td>
                    <KeyLink name={key} />
                  </td>
                  <td class="wrap">
                    <pre>{summary}</pre>
                  </td>
                </tr>
              ))}
            </Table>
            <Pages after={after} cursor={cursor} />
          </>
        )}
      </Shown>
    </Card>
  );
}

/** A cursor leads only forwards. The browser's own button leads back. */
export function Pages({ after, cursor }: { after: string | undefined; cursor: string | undefined }): VNode {
  return (
    <p class="pages">
      {after && <a href={linkTo({ after: undefined })}>First page</a>}
      {cursor && <a href={linkTo({ after: cursor })}>Next page</a>}
    </p>
  );
}
