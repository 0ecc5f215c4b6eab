import { execSync } from 'node:child_process';

/** Vitest's global set-up. Real processes run from dist/, which `npm test` has built and a bare `vitest` has not. */
export default function build(): void {
  if (process.env.npm_lifecycle_event !== 'test') execSync('npm run --silent build', { stdio: 'inherit' });
}
