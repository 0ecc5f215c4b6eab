// Cases that differ in what the app does with an event. Those that leave most behind come last.
import type { Addition } from '../../harness/contender.ts';
import { picker } from '../../harness/load.ts';
import type { Case } from '../case.ts';
import { sending } from '../sending.ts';
import { topic } from './topic.ts';
import { oneKeyIn, thinning, writing } from './writing.ts';

const eventsPerThrow = 10;

const twoHops = writing('two-hops', {
  events({ load }) {
    const pick = picker();
    return { next: () => ({ via: `relay-${pick(load.keys.length)}`, key: load.nextKey(), n: 1 }) };
  },
});

const window: Case = {
  name: 'window',
  residue: { bytesPerKey: 640 / thinning.windowed },
  fits: () => true,
  async run(stage) {
    stage.load = oneKeyIn(thinning.windowed)(stage.load.keys);
    const next = () => ({ key: stage.load.nextKey(), n: 1, time: Date.now() });
    const measured = await stage.measure(await sending(stage, { next, hasReply: false }));
    const { library, client, app } = stage.site.mesh;
    await library.closeWindows(client, app.default);
    return measured;
  },
};

const bigState = writing('state-10kb', {
  load: oneKeyIn(thinning.heavy),
  events: () => ({ inFlightMax: 256 }),
  // A large row's bytes count three times.
  residue: { bytesPerKey: (3 * 10_000) / thinning.heavy },
});

/** Some events change their state and then throw, which the totals must not show. */
const throws = writing('throws', {
  residue: { bytesPerEvent: 660 / eventsPerThrow },
  events({ load, site }) {
    const pick = picker();
    let sent = 0;
    const doomed = (): Addition => ({ key: load.keys[pick(load.keys.length)]!, n: -1 });
    return { next: () => (++sent % eventsPerThrow === 0 ? doomed() : load.next()), failure: site.mesh.app.belowZero };
  },
});

export const handlerCases: readonly Case[] = [
  writing('zod'),
  writing('async'),
  writing('async-1ms'),
  twoHops,
  window,
  writing('timers', { residue: { bytesPerKey: 150 } }),
  // Few keys, so that each map grows to many entries.
  writing('collection', { load: oneKeyIn(thinning.heavy), residue: { bytesPerEvent: 55 } }),
  bigState,
  throws,
  topic,
  writing('idempotency', { events: () => ({ hasIds: true }), residue: { bytesPerEvent: 130 } }),
];
