import { expect, test, vi } from 'vitest';
import { separator, Table } from '../../src/engine/tables/rows.ts';
import { memoryStorage } from '../../src/storage/open.ts';
import { keyOf, LoneEngine, ownSlot } from './lone-engine.ts';

const never = 1e6;

test('a batch ends when its slice of time does, and what it has run is answered before the rest runs', async () => {
  const node = await LoneEngine.start({ slow: { costMs: 2 } }, { inboundMs: 3, headOfLineMs: never });
  await node.send('slow1 slow2 slow3 slow4 slow5');
  expect(node.take()).toMatchInlineSnapshot(`
    "
    > send slow1 slow2 slow3 slow4 slow5
        run slow1
        run slow2
        answer slow1 slow2, more to come
        run slow3
        run slow4
        answer slow3 slow4, more to come
        run slow5
        answer slow5
    "
  `);
});

test('a request batch that fits its slice is answered whole, and one with too many events in parts', async () => {
  const node = await LoneEngine.start({ quick: {} }, { batchEvents: 3 });
  await node.send('quick1 quick2');
  await node.send('quick3 quick4 quick5 quick6');
  expect(node.take()).toMatchInlineSnapshot(`
    "
    > send quick1 quick2
        run quick1
        run quick2
        answer quick1 quick2
    > send quick3 quick4 quick5 quick6
        run quick3
        run quick4
        run quick5
        answer quick3 quick4 quick5, more to come
        run quick6
        answer quick6
    "
  `);
});

test.each([
  ['are put away, so that a quick one gets by', 1, ['quick1', 'slow1', 'slow2', 'slow3']],
  ['run in their place while the wait behind them is short', never, ['slow1', 'slow2', 'slow3', 'quick1']],
])('slow events %s', async (_, headOfLineMs, order) => {
  const node = await LoneEngine.start({ slow: { costMs: 10 }, quick: {} }, { headOfLineMs });
  await node.warmUp('slow');
  await node.send('slow1 slow2 slow3 quick1');
  expect(node.ran).toEqual(order);
});

test('an event does not overtake one of its own key that was put away', async () => {
  const node = await LoneEngine.start({ slow: { costMs: 10 }, quick: {} }, { headOfLineMs: 1 });
  await node.warmUp('slow');
  await node.send('slow1 quick1@slow1 quick2');
  expect(node.ran).toEqual(['quick2', 'slow1', 'quick1']);
});

test('classes of mail take turns by time, so a slow kind gets no more of the node than a quicker one', async () => {
  const kinds = { heavy: { costMs: 10 }, light: { costMs: 5 }, quick: {} };
  const node = await LoneEngine.start(kinds, { headOfLineMs: 0, quantumMs: 9, mailMs: never });
  await node.warmUp('heavy', 'light');
  await node.send('heavy1 heavy2 heavy3 light1 light2 light3 light4 quick1');
  expect(node.ran.join(' ')).toBe('quick1 heavy1 light1 light2 heavy2 light3 light4 heavy3');
});

test('a record is sealed only between events, so each has all that an event wrote or none of it', async () => {
  const node = await LoneEngine.start({ pay: { isAudited: true } }, { recordBytes: 1 });
  const { storage } = node;
  const backup = memoryStorage(node.world);
  const appendOwn = storage.appendOwn.bind(storage);
  vi.spyOn(storage, 'appendOwn').mockImplementation((record) => {
    appendOwn(record);
    backup.append(record);
    const statesIn = (unit) =>
      ['pay1', 'pay2'].filter((name) => backup.get(ownSlot, Table.state, unit + separator + keyOf(name)));
    const taken = backup.dedupRecords('client', 1, 2, () => true).size;
    node.effect(`seal: worker has ${statesIn('worker')}; auditor has ${statesIn('auditor')}; ${taken} taken`);
  });
  await node.send('pay1 pay2');
  expect(node.take()).toMatchInlineSnapshot(`
    "
    > send pay1 pay2
        run pay1
        seal: worker has pay1; auditor has pay1; 1 taken
        run pay2
        seal: worker has pay1,pay2; auditor has pay1,pay2; 2 taken
        answer pay1 pay2
    "
  `);
});

test('a burst waits until the outbox has room, and events that emit little or nothing go on', async () => {
  const kinds = { burst: { emits: 8 }, single: { emits: 1 }, quick: {} };
  const node = await LoneEngine.start(kinds, { burst: 4, outboxEvents: 6, congestion: 4 });
  await node.send('burst1');
  await node.send('burst2 burst3 single1 quick1');
  await node.answerEmitted();
  await node.answerEmitted();
  expect(node.take()).toMatchInlineSnapshot(`
    "
    > send burst1
        run burst1
        answer burst1
        emit 6 from burst1
    > send burst2 burst3 single1 quick1
        run single1
        run quick1
        answer burst2 burst3 single1 quick1
        emit 2 from burst1
        emit 1 from single1
    > the other node answers
        run burst2
        emit 6 from burst2
    > the other node answers
        emit 2 from burst2
        run burst3
        emit 4 from burst3
        emit 3 from burst3
    "
  `);
});

test.each([
  { from: 'a connection', events: 'fatal1 quick1 quick2' },
  { from: 'a mailbox', events: 'slow1 fatal1@slow1 quick1@slow1' },
])('a disk that fails under an event from $from ends the batch, and not the process', async ({ events }) => {
  const node = await LoneEngine.start(
    { fatal: { failsDisk: true }, slow: { costMs: 10 }, quick: {} },
    { headOfLineMs: 1 },
  );
  await node.warmUp('slow');
  await node.send(events);
  expect(node.ran.at(-1)).toBe('fatal1');
});
