import type { VNode } from 'preact';
import type { Rows } from '../src/gateway/dashboard/rows.ts';
import type { RunSummary, RunView } from '../src/gateway/dashboard/runs.ts';
import type { AppOutline } from '../src/wire/calls.ts';
import { encodeQuery, type Query, repair } from './api.ts';
import { Pages } from './browse.tsx';
import { type Change, ChangeButton } from './confirm.tsx';
import { age, count, counted, dateAndTime, time } from './format.ts';
import { Choice, Field, Search } from './forms.tsx';
import { KeyLink } from './keys.tsx';
import { Card, Table, Text } from './parts.tsx';
import { goTo, linkTo } from './place.ts';
import { type Reading, Shown, useJson } from './reading.tsx';

const periodsMs = { runs: 3000, run: 1000 };
const tones = { running: 'busy', done: 'good', failed: 'bad' };

export function Workflows({ app, place }: { app: Reading<AppOutline>; place: Query }): VNode {
  const names = app.value?.units.filter(({ isWorkflow }) => isWorkflow).map(({ name }) => name) ?? [];
  const unit = place.unit ?? names[0];
  if (unit === undefined || !names.includes(unit)) {
    return (
      <Card title="Runs" span={12}>
        <Shown reading={app}>{() => <p class="empty">The app has no workflow{unit && ` "${unit}"`}.</p>}</Shown>
      </Card>
    );
  }
  return (
    <>
      <Runs names={names} unit={unit} place={place} />
      <Run unit={unit} name={place.key} from={place.from} />
    </>
  );
}

function Runs({ names, unit, place }: { names: string[]; unit: string; place: Query }): VNode {
  const { status = 'running', after } = place;
  const query = encodeQuery({ unit, by: 'status', eq: JSON.stringify(status), after });
  const reading = useJson<Rows<RunSummary>>(`dashboard/runs?${query}`, periodsMs.runs);
  return (
    <Card title="Runs" note={reading.value && `${counted(reading.value.count!, 'run')}, by key`} span={6}>
      <div class="fields">
        <Choice
          label="Workflow"
          value={unit}
          options={names}
          onChoose={(name) => goTo({ unit: name, after: undefined, key: undefined, from: undefined })}
        />
        <Choice
          label="Status"
          value={status}
          options={Object.keys(tones)}
          onChoose={(name) => goTo({ status: name, after: undefined })}
        />
      </div>
      <Shown reading={reading}>
        {({ rows, cursor }) => (
          <>
            <Table head={['Key', 'Started', '#For', status === 'failed' ? 'Error' : 'At']} empty="No run was found.">
              {rows.map(({ key, summary }) => (
                <tr key={key} aria-current={key === place.key}>
                  <td>
                    <KeyLink name={key} place={{ from: undefined }} />
                    {summary.isPaused && <span class="tag warn">paused</span>}
                  </td>
                  <td class="dim">{dateAndTime(summary.startedAt)}</td>
                  <td class="number">{lengthOf(summary)}</td>
                  <td class="wrap">{summary.line}</td>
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

function Run({ unit, name, from }: { unit: string; name: string | undefined; from: string | undefined }): VNode {
  const path = name === undefined ? name : `dashboard/run?${encodeQuery({ unit, key: name, from })}`;
  const reading = useJson<{ run?: RunView }>(path, periodsMs.run);
  const stepCount = reading.value?.run?.stepCount;
  return (
    <Card title="Steps of a run" note={stepCount !== undefined && counted(stepCount, 'step')} span={6} picked={name}>
      <Search action="Show" onSearch={({ key }) => goTo({ key, from: undefined })}>
        <Field label="Key" name="key" value={name} hint="Type a key, or pick one" />
      </Search>
      {name !== undefined && (
        <Shown reading={reading}>
          {({ run }) =>
            run ? <Steps run={run} cancel={cancelOf(unit, name)} /> : <p class="empty">This key has no run.</p>
          }
        </Shown>
      )}
    </Card>
  );
}

function Steps({ run, cancel }: { run: RunView; cancel: Change }): VNode {
  const { status, paused, error, result, steps, from, earlier, later } = run;
  return (
    <>
      <p class="outcome">
        <output class={`pill ${tones[status]}`}>{status}</output>
        <span class="dim">{`started ${dateAndTime(run.startedAt)}, for ${lengthOf(run)}`}</span>
        {status === 'running' && <ChangeButton label="Cancel" change={cancel} />}
      </p>
      {paused && <p class="notes warn">Paused: {paused}</p>}
      {error && <p class="notes bad">{error}</p>}
      {result !== undefined && <Text>{result}</Text>}
      <p class="pages">
        {earlier !== undefined && <a href={linkTo({ from: '0' })}>First steps</a>}
        {earlier !== undefined && <a href={linkTo({ from: String(earlier) })}>Earlier</a>}
        {later !== undefined && <a href={linkTo({ from: String(later) })}>Later</a>}
        {later !== undefined && <a href={linkTo({ from: undefined })}>Latest steps</a>}
      </p>
      <Table head={['#No.', 'Status', 'Started', '#For', 'Step']} empty="It has taken no step.">
        {steps.map((step, at) => (
          <tr key={from + at}>
            <td class="number dim">{count(from + at + 1)}</td>
            <td>
              <span class={`pill ${tones[step.status]}`}>{step.status}</span>
            </td>
            <td class="dim">{time(step.startedAt)}</td>
            <td class="number">{lengthOf(step)}</td>
            <td class="wrap">
              <code class="chip">{step.kind}</code> {step.name}
              {step.error && <p class="bad">{step.error}</p>}
            </td>
          </tr>
        ))}
      </Table>
    </>
  );
}

function cancelOf(unit: string, key: string): Change {
  return {
    verb: 'Cancel the run',
    question: `Cancel the run ${JSON.stringify(key)} of ${unit}?`,
    details: <p>It fails once the calls and attempts that it has begun have ended, and its undos are sent.</p>,
    async make() {
      const { cancelled } = await repair<{ cancelled: boolean }>('cancel', { unit, key });
      return cancelled ? 'The run is cancelled.' : 'Nothing was changed: the run had ended.';
    },
  };
}

/** The browser's clock may be behind the cluster's. */
function lengthOf({ startedAt, endedAt = Date.now() }: { startedAt: number; endedAt?: number | undefined }): string {
  return age(Math.max(0, endedAt - startedAt));
}
