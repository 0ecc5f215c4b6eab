export type { SubjectClient } from './as-subject.ts';
export { type TestApp, type TestOptions, testApp } from './test-app.ts';
export type { TestFeed } from './test-feed.ts';
