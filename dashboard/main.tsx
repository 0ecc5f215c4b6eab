// Keys, states and messages are users' text. They reach the page only as text nodes and attribute values.
import { render, type VNode } from 'preact';
import { useRef, useState } from 'preact/hooks';
import type { ClusterStatus } from '../src/client/status.ts';
import type { Layout } from '../src/gateway/layout.ts';
import type { AppOutline } from '../src/wire/calls.ts';
import { fetchJson, isUnauthorized, logIn, usePolling } from './api.ts';
import { Charts } from './charts.tsx';
import { DeadLetters } from './dead-letters.tsx';
import { Feeds } from './feeds.tsx';
import { KeyState } from './key-state.tsx';
import { Backlogs, HotKeys, Units } from './keys.tsx';
import { Directory, History } from './membership.tsx';
import { Nodes } from './nodes.tsx';
import { type Sample, withSample } from './samples.ts';
import { onNewPass, sessionPass, takeLinkPass } from './session.ts';
import { SlotMap } from './slot-map.tsx';
import { Masthead, SignedOut, Tiles } from './summary.tsx';

/** `status` asks every node. The layout costs one node a comparison unless it has changed, so it can follow each step. */
const periodsMs = { status: 1000, layout: 300, app: 5000 };

function Dashboard({ linkFailure }: { linkFailure: string | undefined }): VNode {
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
  if (isUnauthorized(error)) return <SignedOut linkFailure={linkFailure} />;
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
          <Feeds status={status} />
          <KeyState app={app} name={key} onPick={setKey} />
          <DeadLetters total={deadLetters} onPick={setKey} />
          <Directory layout={layout} hops={status.settings.lookupHops} />
          <History layout={layout} />
        </main>
      )}
    </>
  );
}

async function open(): Promise<void> {
  const linkPass = takeLinkPass();
  let linkFailure: string | undefined;
  try {
    if (linkPass !== undefined) await logIn(linkPass);
  } catch (error) {
    linkFailure = isUnauthorized(error) ? error.message : 'the node did not answer; open the link again';
  }
  // Keyed, so that a new session shows nothing that the last one read.
  render(<Dashboard key={sessionPass()} linkFailure={linkFailure} />, document.body);
}

onNewPass(open);
void open();
