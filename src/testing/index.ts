export { type TestApp, type TestOptions, testApp } from './test-app.ts';
