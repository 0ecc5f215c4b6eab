// npx tsx --test examples/word-count/app.test.ts
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { testApp } from 'slotmesh/testing';
import app, { Count, Line } from './app.js';

test('a word is counted in any case', async (t) => {
  const { client, advance, close } = await testApp(app);
  t.after(close);
  await client.send(Line, { text: 'The ferry, the tide' });
  // Lets the words that the line has emitted arrive.
  await advance(0);
  assert.equal(await client.request(Count, { word: 'the' }), 2);
});
