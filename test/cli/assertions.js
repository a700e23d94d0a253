import assert from 'node:assert/strict';

/** Asserts that a command failed with nothing but one line on stderr, and that the line matches `pattern`. */
export function assertRefused({ code, stdout, stderr }, pattern) {
  assert.match(stderr, /^millrace: [^\n]+\n$/);
  assert.match(stderr, pattern);
  assert.equal(stdout, '');
  assert.equal(code, 1);
}
