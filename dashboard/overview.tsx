import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { ClusterStatus } from '../src/client/status.ts';
import type { Layout } from '../src/gateway/dashboard/layout.ts';
import type { AppOutline } from '../src/wire/calls.ts';
import { Charts } from './charts.tsx';
import { Feeds } from './feeds.tsx';
import { Backlogs, HotKeys, Units } from './keys.tsx';
import { Directory, History } from './membership.tsx';
import { Nodes } from './nodes.tsx';
import type { Reading } from './reading.tsx';
import type { Sample } from './samples.ts';
import { SlotMap } from './slot-map.tsx';
import { Tiles } from './tiles.tsx';

interface OverviewProps {
  readonly status: ClusterStatus;
  readonly samples: readonly Sample[];
  readonly layout: Reading<Layout>;
  readonly app: Reading<AppOutline>;
}

export function Overview({ status, samples, layout, app }: OverviewProps): VNode {
  const [node, setNode] = useState<string>();
  return (
    <>
      <Tiles status={status} before={samples.at(-2)} />
      <Nodes status={status} onPoint={setNode} />
      <SlotMap layout={layout} status={status} picked={node} />
      <Charts samples={samples} />
      <Units app={app} />
      <HotKeys status={status} />
      <Backlogs status={status} />
      <Feeds status={status} />
      <Directory hops={status.settings.lookupHops} />
      <History layout={layout} />
    </>
  );
}
