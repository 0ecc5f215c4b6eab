import type { ComponentChildren, VNode } from 'preact';
import type { ClusterStatus } from '../src/client/status.ts';
import { isIdle } from './coverage.ts';
import { count } from './format.ts';
import { linkTo } from './place.ts';
import { doubtOf, type Reading } from './reading.tsx';

const views = [
  [undefined, 'Overview'],
  ['state', 'State'],
  ['workflows', 'Workflows'],
  ['dead-letters', 'Dead letters'],
] as const;

interface MastheadProps {
  readonly reading: Reading<ClusterStatus>;
  readonly node: string | undefined;
  readonly admin: string | undefined;
  readonly view: string | undefined;
  readonly linkFailure: string | undefined;
}

export function Masthead({ reading, node, admin, view, linkFailure }: MastheadProps): VNode {
  const [status, doubt] = [reading.value, doubtOf(reading)];
  const [tone, health] = healthOf(reading);
  const facts = status && {
    keeper: status.keeper ?? 'none',
    epoch: count(status.epoch),
    copies: `${status.settings.copies} ${status.settings.durability === 'disk' ? 'on disk' : 'in memory'}`,
    'seen from': node,
    ...(admin && { admin }),
  };
  const notes = doubt ? [doubt] : (status?.notes ?? []);
  return (
    <>
      <Heading tone={tone} state={health}>
        <nav>
          {views.map(([name, title]) => (
            <a key={title} href={linkTo({ view: name })} aria-current={name === view ? 'page' : undefined}>
              {title}
            </a>
          ))}
        </nav>
        <dl>
          {Object.entries(facts ?? {}).map(([name, value]) => (
            <div key={name}>
              <dt>{name}</dt>
              <dd>{value}</dd>
            </div>
          ))}
        </dl>
      </Heading>
      {linkFailure && <p class="notes warn">The earlier session goes on: {linkFailure}</p>}
      {notes.length > 0 && (
        <ul class={`notes ${tone}`}>
          {notes.map((note) => (
            <li key={note}>{note}</li>
          ))}
        </ul>
      )}
    </>
  );
}

export function SignedOut({ cause }: { cause: string | undefined }): VNode {
  return (
    <>
      <Heading tone="plain" state="Signed out" />
      {cause && <p class="notes bad">{cause}</p>}
      <p class="card signed-out">
        Run <code>slotmesh dashboard</code> and open the link that it prints.
      </p>
    </>
  );
}

function Heading({ tone, state, children }: { tone: string; state: string; children?: ComponentChildren }): VNode {
  return (
    <header class="masthead">
      <img src="dashboard/files/icon.svg" alt="" width="22" height="22" />
      <h1>Slotmesh</h1>
      <output class={`pill ${tone}`}>{state}</output>
      {children}
    </header>
  );
}

function healthOf({ value: status, error, staleSinceMs }: Reading<ClusterStatus>): [tone: string, text: string] {
  if (error) return ['bad', 'No connection'];
  if (staleSinceMs !== undefined) return ['warn', 'Stale'];
  if (!status) return ['plain', 'Connecting'];
  if (status.keeper === null) return ['bad', 'No keeper'];
  if (!status.healthy) return ['warn', 'Not healthy'];
  return status.nodes.some(isIdle) ? ['warn', 'In doubt'] : ['good', 'Healthy'];
}
