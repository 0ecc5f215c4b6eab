import { unknownName } from '../../app/app.ts';
import { storedName } from '../../app/renames.ts';
import { SlotmeshError } from '../../base/errors.ts';
import type { PartitionName, PartitionRead, Publications, SlotCalls } from '../../wire/calls.ts';
import { partitionName } from '../../wire/partitions.ts';
import { news, type ReadsParts } from './reads.ts';

/** Subscribers' reads of a topic's partitions. None is answered before all that it saw is committed. */
export function topicReads({ clock, code, served, loop, topics }: ReadsParts): Pick<SlotCalls, 'span' | 'read'> {
  function rowOf({ slot, topic, partition }: PartitionName): string {
    served.require(slot);
    if (!code.app.topics.has(topic)) throw unknownName('topic', topic, code.app.topics.keys());
    return partitionName(topic, partition);
  }

  function read(args: PartitionName & PartitionRead): Publications {
    const { slot, topic, from, keys } = args;
    const row = rowOf(args);
    if (storedName(code.app.topics, topic) === topic) return topics.read(slot, row, from, keys);
    throw new SlotmeshError('UNKNOWN_TOPIC', `topic "${topic}" now has another's publications; subscribe again`);
  }

  return {
    span: (args) =>
      loop.read(args.slot, () => ({
        span: topics.span(args.slot, rowOf(args)),
        lineage: topics.lineage,
        storedAs: storedName(code.app.topics, args.topic),
      })),

    async read(args) {
      let more: Promise<unknown> | undefined;
      const found = await loop.read(args.slot, () => {
        const first = read(args);
        if (args.waits && !first.next) more = news(clock, (listener) => topics.onMore(rowOf(args), listener));
        return first;
      });
      return more ? more.then(() => loop.read(args.slot, () => read(args))) : found;
    },
  };
}
