const pending = [];

/** Runs `close` when the current test ends, however it ends. What was opened last is closed first. */
export function afterTest(close) {
  pending.push(close);
}

export const mochaHooks = {
  async afterEach() {
    while (pending.length > 0) await pending.pop()();
  },
};
