import { defineApp } from 'slotmesh';
import { q0, q1, q2 } from '../nexmark/queries/bids.ts';
import { q5, q7 } from '../nexmark/queries/leaders.ts';
import { q3, q8 } from '../nexmark/queries/sellers.ts';
import { q4, q6 } from '../nexmark/queries/winning-bids.ts';

export const queries = [q0, q1, q2, q3, q4, q5, q6, q7, q8];

export default defineApp({
  units: queries.flatMap(({ units }) => units),
  topics: queries.flatMap(({ topics = [] }) => topics),
});
