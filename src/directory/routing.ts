import { messageOf, SlotmeshError } from '../base/errors.ts';
import type { Seat } from './group.ts';
import { type Answer, combine, type GroupRoute, gap, nothing, type Question, type Route } from './messages.ts';
import { questionMs } from './periods.ts';
import { common, gapsIn, overlapping } from './range.ts';

type Asker = Pick<Seat, 'connections' | 'candidate'>;

/** One hop, unless the asker is that group's super node. */
export async function askGroup(asker: Asker, route: Route, level: number, question: Question): Promise<Answer> {
  const { id, address, group } = route;
  try {
    const waitMs = questionMs(question.kind, level);
    const answer = await asker.connections.call(address, 'directory.ask', { group, question }, waitMs);
    return id === asker.candidate().id ? answer : { ...answer, hops: answer.hops + 1 };
  } catch (error) {
    if ((error as SlotmeshError).code === 'TOO_LARGE') {
      throw new SlotmeshError('TOO_LARGE', 'the matching records are too many for one answer; narrow the filter');
    }
    return gap(question, `${id} at ${address}: ${messageOf(error)}`);
  }
}

/**
 * The one routing routine: passes a question on to those children of a group at `level` that cover any of its range.
 * A question only ever goes down, so it takes a hop for each level at most.
 */
export async function askBelow(
  asker: Asker,
  level: number,
  children: readonly GroupRoute[],
  question: Question,
): Promise<Answer> {
  const asked = overlapping(children, question);
  const gaps = gapsIn(question, asked).map((range) => gap(range, 'a lost group is being rebuilt'));
  const answers = asked.map((child) => {
    const { id, address, group } = child;
    const isSought = question.kind === 'seek' && question.level === level - 1;
    if (isSought) return { ...nothing, route: { id, address, group } };
    return askGroup(asker, child, level - 1, { ...question, ...common(question, child) });
  });
  return combine([...gaps, ...(await Promise.all(answers))]);
}
