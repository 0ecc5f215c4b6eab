// Keys, states and messages are users' text. They reach the page only as text nodes and attribute values.
import { render, type VNode } from 'preact';
import { useMemo, useRef } from 'preact/hooks';
import type { ClusterStatus } from '../src/client/status.ts';
import type { Layout } from '../src/gateway/dashboard/layout.ts';
import type { AppOutline } from '../src/wire/calls.ts';
import { encodeQuery, fetchJson, isUnauthorized, logIn, type Query } from './api.ts';
import { Browse } from './browse.tsx';
import { Changes } from './confirm.tsx';
import { DeadLetters } from './dead-letters.tsx';
import { KeyState } from './key-state.tsx';
import { Masthead, SignedOut } from './masthead.tsx';
import { Overview } from './overview.tsx';
import { currentPlace } from './place.ts';
import { useJson, useReading } from './reading.tsx';
import { type Sample, withSample } from './samples.ts';
import { onNewPass, sessionPass, takeLinkPass } from './session.ts';
import { Workflows } from './workflows.tsx';

/** `status` asks every node. The layout costs one node a comparison unless it has changed, so it can follow each step. */
const periodsMs = { status: 1000, layout: 300, app: 5000 };

function Dashboard({ place, linkFailure }: { place: Query; linkFailure: string | undefined }): VNode {
  const reading = useJson<ClusterStatus>('status', periodsMs.status);
  const status = reading.value;
  const layout = useReading<Layout>('layout', periodsMs.layout, (signal, last) =>
    fetchJson(`dashboard/layout?${encodeQuery({ known: last?.version })}`, signal),
  );
  // Another cluster may come to have this address, as when `dev` starts again.
  const app = useReading<AppOutline>(status?.cluster, periodsMs.app, (signal) => fetchJson('dashboard/app', signal));
  const admin = useJson<{ admin?: string }>('dashboard/session', periodsMs.app).value?.admin;
  const samples = useSamples(status);
  const refusal = [reading.error, layout.error].find(isUnauthorized);
  if (refusal) return <SignedOut cause={linkFailure ?? (sessionPass() && refusal.message)} />;
  const viewOf = (status: ClusterStatus): VNode => {
    if (place.view === 'state')
      return (
        <>
          <Browse app={app} place={place} />
          <KeyState name={place.key} />
        </>
      );
    if (place.view === 'workflows') return <Workflows app={app} place={place} />;
    if (place.view === 'dead-letters') return <DeadLetters status={status} place={place} />;
    return <Overview status={status} samples={samples} layout={layout} app={app} />;
  };
  return (
    <Changes isAdmin={admin !== undefined}>
      <Masthead reading={reading} node={layout.value?.node} admin={admin} view={place.view} linkFailure={linkFailure} />
      {status && (
        <main key={status.cluster} class={reading.staleSinceMs === undefined ? undefined : 'stale'}>
          {viewOf(status)}
        </main>
      )}
    </Changes>
  );
}

/** They are gathered in every view, so that a visit to another leaves no gap in the charts. */
function useSamples(status: ClusterStatus | undefined): readonly Sample[] {
  const seen = useRef<{ cluster?: string; samples: Sample[] }>({ samples: [] });
  return useMemo(() => {
    if (!status) return [];
    const earlier = seen.current.cluster === status.cluster ? seen.current.samples : [];
    seen.current = { cluster: status.cluster, samples: withSample(earlier, status, Date.now()) };
    return seen.current.samples;
  }, [status]);
}

async function open(): Promise<void> {
  const linkPass = takeLinkPass();
  let linkFailure: string | undefined;
  try {
    if (linkPass !== undefined) await logIn(linkPass);
  } catch (error) {
    linkFailure = `${(error as Error).message}${isUnauthorized(error) ? '' : '; open the link again'}`;
  }
  // Keyed, so that a new session shows nothing that the last one read.
  render(<Dashboard key={sessionPass()} place={currentPlace()} linkFailure={linkFailure} />, document.body);
}

// A link to another view, or one with a pass that is pasted over this page, loads nothing.
addEventListener('hashchange', open);
onNewPass(open);
void open();
