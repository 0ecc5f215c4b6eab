import type { ComponentChildren, VNode } from 'preact';
import type { ClusterStatus } from '../src/client/status.ts';
import { Refusal } from './api.ts';
import { count, duration } from './format.ts';
import { commitMs, type Sample } from './samples.ts';

interface MastheadProps {
  readonly status: ClusterStatus | undefined;
  readonly node: string | undefined;
  readonly error: Error | undefined;
}

export function Masthead({ status, node, error }: MastheadProps): VNode {
  const [tone, health] = healthOf(status, error);
  const facts = status && {
    keeper: status.keeper ?? 'none',
    epoch: count(status.epoch),
    copies: `${status.settings.copies} ${status.settings.durability === 'disk' ? 'on disk' : 'in memory'}`,
    'seen from': node,
  };
  const trouble =
    error instanceof Refusal ? error.message : 'this node does not answer; the figures are the last it gave';
  const notes = error ? [trouble] : (status?.notes ?? []);
  return (
    <>
      <Heading tone={tone} state={health}>
        <dl>
          {Object.entries(facts ?? {}).map(([name, value]) => (
            <div key={name}>
              <dt>{name}</dt>
              <dd>{value}</dd>
            </div>
          ))}
        </dl>
      </Heading>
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

export function SignedOut({ linkFailure }: { linkFailure: string | undefined }): VNode {
  return (
    <>
      <Heading tone="plain" state="Signed out" />
      {linkFailure && <p class="notes bad">{linkFailure}</p>}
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

function healthOf(status: ClusterStatus | undefined, error: Error | undefined): [tone: string, text: string] {
  if (error) return ['bad', 'No connection'];
  if (!status) return ['plain', 'Connecting'];
  if (status.keeper === null) return ['bad', 'No keeper'];
  return status.healthy ? ['good', 'Healthy'] : ['warn', 'Not healthy'];
}

export function Tiles({ samples }: { samples: readonly Sample[] }): VNode {
  const { nodes, backlog, timers, deadLetters } = samples.at(-1)!.status;
  const up = nodes.filter(({ state }) => state === 'up').length;
  const tiles: [name: string, value: string, isAlarming?: boolean][] = [
    ['Events a second', count(nodes.reduce((sum, node) => sum + (node.eventsPerSecond ?? 0), 0))],
    ['Commit latency', duration(commitMs(nodes, samples.at(-2)))],
    ['Nodes up', `${up} of ${nodes.length}`, up < nodes.length],
    ['Backlog', count(backlog)],
    ['Timers', count(timers)],
    ['Dead letters', count(deadLetters), deadLetters > 0],
  ];
  return (
    <dl class="tiles">
      {tiles.map(([name, value, isAlarming]) => (
        <div class="card" key={name}>
          <dt>{name}</dt>
          <dd class={isAlarming ? 'alarming' : undefined}>{value}</dd>
        </div>
      ))}
    </dl>
  );
}
