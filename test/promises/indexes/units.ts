// A unit with indexes. The simulator and the chaos test both run it.
import { type App, defineApp, event, list, unit } from 'slotmesh';

export type Score = { key: string; score: number | null };

/** A score of `null` clears the key. Replies with the code's version. */
export const Rate = event<Score>('rate', { key: 'key' }).returns<number>();

/** `mixed` has the same source in every version, and other values. `latest` reads a collection, and leaves keys out. */
export const indexesAt = (version: number) => ({
  mixed: ({ score }) => (score * version) % 13,
  latest: ({ score, scores }) => (score % 5 === 0 ? undefined : [`group ${score % 3}`, 'x'.repeat(scores.at(-1) % 4)]),
});

/** Its view tells which version has answered. */
export const ratingsAt = (version: number) => ({
  ...unit('ratings', { state: () => ({ score: 0, scores: list<number>() }), indexes: indexesAt(version) }).on(
    Rate,
    ({ score }, ctx) => {
      ctx.reply(version);
      if (score === null) return ctx.clear();
      ctx.state.score = score;
      if (ctx.state.scores.push(score) > 1) ctx.state.scores.shift();
      return score % 7 === 0 ? Promise.resolve() : undefined;
    },
  ),
  view: ({ score, scores }) => ({ score, scores: [...scores], version }),
});

export const withRatings = ({ units, topics, schedules }: App, version: number): App =>
  defineApp({
    units: [...units.values(), ratingsAt(version)],
    topics: [...topics.values()],
    schedules: [...schedules.values()],
  });
