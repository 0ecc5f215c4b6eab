import type { Case } from '../case.ts';
import { handlerCases } from './handlers.ts';
import { inputCases } from './inputs.ts';
import { readCases } from './reads.ts';
import { senderCases } from './senders.ts';
import { writing } from './writing.ts';

export const counter = writing('counter');

/** In the order in which they run. */
export const cases: readonly Case[] = [counter, ...readCases, ...senderCases, ...inputCases, ...handlerCases];
