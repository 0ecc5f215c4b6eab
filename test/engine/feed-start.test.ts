import { expect, test } from 'vitest';
import { FeedRegistry } from '../../src/engine/event-time/feed-registry.ts';
import { LocalTime } from '../../src/engine/event-time/local-time.ts';
import { feedTag } from '../../src/wire/entry.ts';

const [enteredMs, heardMs] = [5000, 6000];

test.each(['before', 'after'])(
  'a feed that begins in an outage holds time from its first event, which is sighted %s its stale report',
  (order) => {
    // The node has restarted, and heard of no round.
    const node = new LocalTime({ wall: () => enteredMs, now: () => 0 }, { isStale: true });
    node.sawTime({ feed: feedTag(1, true), origin: 'c1' }, 0, 200);
    const [sighting] = node.poll(heardMs, 0, new Map()).sightings;
    const registry = new FeedRegistry();
    const sight = () => registry.sight({ ...sighting, event: 'raw' }, heardMs);
    if (order === 'before') sight();
    registry.hear({ client: 'c1', lastNumber: 1, feeds: [{ number: 1, event: 'raw', ageMs: 0 }] }, heardMs, true);
    if (order === 'after') sight();
    expect([...registry.all].map((feed) => feed.hold(200).atMs)).toEqual([enteredMs]);
  },
);
