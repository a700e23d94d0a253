const CONSUMER = 'checker';
/** The feed is replaced by one from its position, and the consumer gives up its turn, in one of this many steps. */
const STEPS_PER_REOPENING = 10;

/**
 * One user's change feeds of a round's records: a feed of its own, and a handle of the consumer that all users share. A
 * roaming user's feeds go on at another host when theirs fails.
 */
export class FeedReader {
  #client;
  #selector;
  #history;
  #random;
  #observed;
  #feed;
  #consumer;

  constructor(user, round, history, random) {
    this.#client = user.client;
    this.#selector = `records/${round}/*`;
    this.#history = history;
    this.#random = random;
    this.#observed = { reader: user.name, writes: [], failure: undefined };
    history.feeds.push(this.#observed);
    this.#feed = this.#follow('now');
    this.#consumer = this.#consume();
  }

  get isLive() {
    return this.#feed.status === 'live' && this.#consumer.status === 'live';
  }

  step() {
    if (this.#random.between(0, STEPS_PER_REOPENING) >= 1) return;
    if (this.#feed.status !== 'closed') {
      this.#feed.close();
      this.#feed = this.#follow(this.#feed.position ?? this.#feed.from);
    }
    if (this.#consumer.status === 'live' && this.#consumer.position !== undefined) {
      this.#consumer.close();
      this.#consumer = this.#consume();
    }
  }

  close() {
    this.#feed.close();
    this.#consumer.close();
  }

  #follow(from) {
    const feed = this.#open({ from }, this.#observed);
    return Object.assign(feed, { from });
  }

  #consume() {
    return this.#open({ consumer: CONSUMER }, this.#history.consumer);
  }

  /** A change's value ends with the id of the write that made it. */
  #open(options, observed) {
    const onChange = ({ name, value }) =>
      observed.writes.push({ name, id: value?.log.at(-1), reader: this.#observed.reader });
    const feed = this.#client.records.changes(this.#selector, onChange, options);
    feed.ready.catch(() => {});
    feed.on('status', (status) => status === 'closed' && (observed.failure ??= feed.error?.code));
    return feed;
  }
}
