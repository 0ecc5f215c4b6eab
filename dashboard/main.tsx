// Keys, states and messages are users' text. They reach the page only as text nodes and attribute values.
import { render, type VNode } from 'preact';
import { useRef, useState } from 'preact/hooks';
import type { ClusterStatus } from '../src/client/status.ts';
import type { Layout } from '../src/gateway/layout.ts';
import type { AppOutline } from '../src/wire/calls.ts';
import { fetchJson, usePolling } from './api.ts';
import { Charts } from './charts.tsx';
import { DeadLetters } from './dead-letters.tsx';
import { KeyState } from './key-state.tsx';
import { Backlogs, HotKeys, Units } from './keys.tsx';
import { Directory, History } from './membership.tsx';
import { Nodes } from './nodes.tsx';
import { type Sample, withSample } from './samples.ts';
import { SlotMap } from './slot-map.tsx';
import { Masthead, Tiles } from './summary.tsx';

/** `status` asks every node. The layout costs one node a comparison unless it has changed, so it can follow each step. */
const periodsMs = { status: 1000, layout: 300, app: 5000 };

function Dashboard(): VNode {
  const { value: samples, error } = usePolling<Sample[]>(periodsMs.status, async (last = []) =>
    withSample(last, (await fetchJson<ClusterStatus>('status'))!),
  );
  const { value: layout } = usePolling<Layout>(periodsMs.layout, (last) =>
    fetchJson(`dashboard/layout?known=${last?.epoch ?? ''}`),
  );
  const { value: app } = usePolling<AppOutline>(periodsMs.app, () => fetchJson('dashboard/app'));
  const [node, setNode] = useState<string>();
  const [key, setKey] = useState<string>();
  const status = samples?.at(-1)?.status;
  const deadLetters = useRef(0);
  deadLetters.current = status?.deadLetters ?? 0;
  return (
    <>
      <Masthead status={status} node={layout?.node} error={error} />
      {samples && status && layout && (
        <main class={error ? 'stale' : undefined}>
          <Tiles samples={samples} />
          <Nodes status={status} onPoint={setNode} />
          <SlotMap layout={layout} picked={node} />
          <Charts samples={samples} />
          <Units app={app} />
          <HotKeys status={status} onPick={setKey} />
          <Backlogs status={status} onPick={setKey} />
          <KeyState app={app} name={key} onPick={setKey} />
          <DeadLetters total={deadLetters} onPick={setKey} />
          <Directory layout={layout} hops={status.settings.lookupHops} />
          <History layout={layout} />
        </main>
      )}
    </>
  );
}

render(<Dashboard />, document.body);
