// Results go to stdout and everything else to stderr, so that a command's output can be piped.

/** Control characters, line separators, and the marks that reorder text: a terminal would act on them. */
const UNSAFE = /[\p{Cc}\p{Bidi_Control}\u2028\u2029]/gu;

/** The keys that end what is typed on stdin. */
export const END_OF_INPUT = process.platform === 'win32' ? 'Ctrl-Z' : 'Ctrl-D';

/** `text` with whatever a terminal would act on written as `\uXXXX`. JSON keeps its meaning. */
export function printable(text: string): string {
  return text.replace(UNSAFE, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`);
}

/** Tells the user something, on one line of stderr. */
export function note(message: string): void {
  process.stderr.write(`millrace: ${printable(message.trim().replaceAll('\n', ' '))}\n`);
}

/** The closing section of a command's help. */
export function examples(...commands: string[]): string {
  return `\nExamples:\n${commands.map((command) => `  millrace ${command}`).join('\n')}`;
}

/**
 * Ends the process, which a config file's timers or an open stdin would keep alive, without cutting its output short.
 */
export function exitOnceWritten(code: number): void {
  process.stdout.on('error', () => {}); // The reader may have gone, as `head` does.
  process.stdout.write('', () => process.stderr.write('', () => process.exit(code)));
}
